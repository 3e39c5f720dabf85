delete from {eventbus.unreadable}
where consumer = $1 and name_hash = $2
    and not exists (select 1 from {eventbus.delivery}
                    where consumer = $1 and due_at is not null and unreadable and name = $3)
    and not exists (select 1 from {eventbus.delivery} where consumer = $1 and dead and unreadable and name = $3)
returning 1
