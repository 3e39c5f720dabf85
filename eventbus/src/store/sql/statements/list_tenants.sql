-- Each step leaps through the index to the next tenant, however many rows the last one has.
with recursive found (name) as (
    select (select {tenant} from {eventbus.delivery}
            where consumer = $1 and due_at is not null and {tenant} >= $2 order by {tenant} limit 1)
    union all
    select (select {tenant} from {eventbus.delivery}
            where consumer = $1 and due_at is not null and {tenant} > found.name order by {tenant} limit 1)
    from found where found.name is not null
)
select name from found where name is not null limit $3
