-- The record that holds a receipt may come again, after a seek. Any other is a duplicate.
insert into eventbus.receipt as held (identity, lane, position, expires_at)
select identity, lane, position, statement_timestamp() + $1 from {given} where true order by ordinal
on conflict (identity) do update set expires_at = excluded.expires_at
    where held.lane = excluded.lane and held.position = excluded.position
returning lane, position
