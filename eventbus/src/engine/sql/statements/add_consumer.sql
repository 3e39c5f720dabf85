insert into eventbus.consumer (id, formerly, ordering, broadcast, holds, takes)
values ($1, $2, $3, $4, $5, $6)
returning key
