insert into {eventbus.lane} (consumer, number, cursor)
select $1, number, $2 from {given} {in_order}
returning number, id
