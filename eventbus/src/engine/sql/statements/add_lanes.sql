insert into eventbus.lane (consumer, number, cursor)
select $1, number, $2 from {given} order by ordinal
returning number, id
