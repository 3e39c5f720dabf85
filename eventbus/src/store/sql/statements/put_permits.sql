insert into {eventbus.permit} (scope, tenant, node, held, wanted, at, interval_nanos)
select scope, tenant, node, held, wanted, at, interval_nanos from {given} where true
on conflict (scope, tenant, node) do update set
    held = excluded.held, wanted = excluded.wanted, at = excluded.at, interval_nanos = excluded.interval_nanos
