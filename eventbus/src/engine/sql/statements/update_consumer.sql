update eventbus.consumer
set id = $1, formerly = $2, ordering = $3, broadcast = $4, holds = $5, takes = $6
where key = $7
returning key
