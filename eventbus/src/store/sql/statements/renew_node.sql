insert into {eventbus.node} as known (id, expires_at, leaving)
values ($1, {now} + $2, $3)
on conflict (id) do update set
    expires_at = excluded.expires_at, leaving = known.leaving or excluded.leaving
