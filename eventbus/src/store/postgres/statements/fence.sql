select {eventbus.fence}($1::bigint, $2::bigint, $3, $4::bigint[], $5::bigint[])::text as answer
