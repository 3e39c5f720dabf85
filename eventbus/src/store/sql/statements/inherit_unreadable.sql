insert into {eventbus.unreadable} (consumer, name_hash, name, since)
select $1, name_hash, name, since from {eventbus.unreadable} where consumer = $2
on conflict (consumer, name_hash) do nothing
