select {eventbus.cancel}($1)::text as answer where $2 is null or $2 = {address}
