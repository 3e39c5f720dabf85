insert into {eventbus.schedule} (id, state) values ($1, $2) on conflict (id) do nothing returning id
