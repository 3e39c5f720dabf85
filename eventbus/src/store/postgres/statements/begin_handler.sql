select {eventbus.begin_handler}($1, $2::bigint[], $3::bigint[]) as answer
