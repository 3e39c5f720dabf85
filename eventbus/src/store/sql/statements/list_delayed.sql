select turn as position, due_at, {event} from {eventbus.delayed}
where (due_at, turn) > ($1, $2)
    and ($4 is null or name like $4) and ($5 is null or id = $5) and ($6 is null or key = $6) and ($7 is null or tenant = $7)
order by due_at, turn
limit $3
