update {eventbus.lane} set cursor = $3
where consumer = $1 and private_to = $2 and topic is null and cursor < $3
returning id
