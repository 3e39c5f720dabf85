update {eventbus.consumer}
set id = $1, formerly = $2, former_ids = $3, ordering = $4, holds = $5, takes = $6, known_takes = $6,
    ignores = $7, taken_after = $8, flow = $9
where key = $10
returning key
