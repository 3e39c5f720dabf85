insert into {eventbus.consumer}
    (id, formerly, former_ids, ordering, holds, takes, known_takes, ignores, taken_after, flow, broadcast)
values ($1, $2, $3, $4, $5, $6, $6, $7, $8, $9, $10)
returning key
