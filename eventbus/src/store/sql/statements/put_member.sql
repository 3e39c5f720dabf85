insert into {eventbus.member}
    (consumer, node, takes, known_takes, ignores, ordering, renamed_from, missed_events)
values ($1, $2, $3, $4, $5, $6, $7, $8)
on conflict (consumer, node) do nothing
