delete from eventbus.delivery
where lane in (select id from eventbus.lane where consumer = $1) and (
    position > $2
    or not dead and lane in (select id from eventbus.lane where consumer = $1 and cursor <= $2)
)
