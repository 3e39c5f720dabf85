-- The record that holds a receipt may come again, after a seek. Any other leaves it as it is.
insert into {eventbus.receipt} as held (identity, lane, position, digest, expires_at)
select identity, lane, position, digest, {now} + $1{as_span} from {given} where true {in_order}
on conflict (identity) do update set expires_at = case
    when held.lane = excluded.lane and held.position = excluded.position then excluded.expires_at
    else held.expires_at end
returning identity || ' ' || coalesce(digest, '') || ' ' || lane || ' ' || position as answer
