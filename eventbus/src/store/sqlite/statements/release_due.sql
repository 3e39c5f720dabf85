insert into {eventbus.log} (position, published_at, {event})
select (select position from {eventbus.head}) + row_number() over (order by due_at, turn),
    {now}, {event}
from {eventbus.delayed}
where turn in (
    select turn from (
        select turn, sum(size) over (order by due_at, turn) - size as bytes_before
        from (
            select turn, due_at, octet_length(payload) as size from {eventbus.delayed}
            where due_at <= {now} order by due_at, turn limit $1
        )
    )
    where bytes_before < $2
)
returning id
