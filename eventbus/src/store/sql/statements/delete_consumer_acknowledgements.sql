delete from {eventbus.acknowledgement}
where lane in (select id from {eventbus.lane} where consumer = $1)
