select {eventbus.check_acknowledged}($1::bigint, $2::bigint)::text as answer
