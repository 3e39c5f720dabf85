select lane, strand from {given} where {eventbus.is_blocked}($1, lane, strand, held_token)
