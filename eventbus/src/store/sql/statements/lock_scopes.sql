-- Returns a row if one of them is taken.
select 1 from {given}
where not pg_try_advisory_xact_lock(pg_typeof(null::{eventbus.permit})::oid::int, hashtext(scope))
