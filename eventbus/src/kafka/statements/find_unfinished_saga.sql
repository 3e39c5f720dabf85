-- Where a saga has events between its cursors, or rows, only its own code knows their groups.
select 1 where exists (select 1 from {eventbus.delivery} where consumer = $1) or exists (
    select 1 from {eventbus.saga_route} where consumer = $1 and position > $2 and position <= $3
)
