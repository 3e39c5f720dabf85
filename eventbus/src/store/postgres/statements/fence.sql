select concat({eventbus.check_acknowledged}($1::bigint, $2::bigint),
    {eventbus.fence}($3, $4::bigint[], $5::bigint[])) as answer
