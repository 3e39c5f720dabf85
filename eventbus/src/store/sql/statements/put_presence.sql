insert into {eventbus.presence} (node, expires_at, retention_micros, publishes, problems, retention_by_name)
values ($1, {now} + $2, $3, $4, $5, $6)
on conflict (node) do update set
    expires_at = excluded.expires_at, retention_micros = excluded.retention_micros, publishes = excluded.publishes,
    problems = excluded.problems, retention_by_name = excluded.retention_by_name, lapsed = false
