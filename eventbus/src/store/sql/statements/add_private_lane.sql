insert into {eventbus.lane} (consumer, number, cursor, private_to)
select $1, 0, $3, $2
where not exists (select 1 from {eventbus.lane} where consumer = $1 and private_to = $2)
