delete from {eventbus.erased} where identity in (
    select identity from {eventbus.erased} where erased_at <= {now} - $2 limit $1
)
returning 1
