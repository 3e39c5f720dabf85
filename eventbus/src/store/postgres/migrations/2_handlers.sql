-- Sets a handler's transaction up, acknowledges its events, and returns those that no earlier
-- transaction had, as a list of `lane position`. Its caller is planned anew each time, which costs
-- less for one value than for a set.
create function {eventbus.begin_handler}(label text, lanes bigint[], positions bigint[])
returns text language plpgsql as $$
declare
    -- An assignment needs no executor, as `perform` would.
    unused text := set_config('application_name', 'eventbus ' || label, true)
        || set_config('eventbus_outbox.role', current_setting('role'), true);
    fresh text;
begin
    -- A commit that the server could still lose would let a node move on from state that is gone.
    if current_setting('synchronous_commit') = 'off' then
        unused := set_config('synchronous_commit', 'local', true);
    end if;
    if cardinality(lanes) = 1 then
        insert into {eventbus.acknowledgement} (lane, position) values (lanes[1], positions[1])
        on conflict do nothing;
        return case when found then lanes[1] || ' ' || positions[1] else '' end;
    end if;
    with inserted as (
        insert into {eventbus.acknowledgement} (lane, position) select * from unnest(lanes, positions)
        on conflict do nothing
        returning *
    )
    select coalesce(string_agg(lane || ' ' || position, ','), '') into fresh from inserted;
    return fresh;
end
$$;

-- Fails if the handler has rolled back. The setting spares the transaction a read of the table,
-- which under serializable isolation would conflict with the other workers.
create function {eventbus.check_acknowledged}(first_lane bigint, first_position bigint)
returns void language plpgsql as $$
begin
    if current_setting('eventbus_outbox.role', true) <> '' then
        return;
    end if;
    perform from {eventbus.acknowledgement} where lane = first_lane and position = first_position;
    if not found then
        raise sqlstate 'EB002' using message = 'the handler rolled back the transaction that it was lent';
    end if;
end
$$;

-- Does `check_acknowledged`, unless `first_lane` is null, and fails unless the node still holds the
-- lanes. The token is part of a unique key, so the lock makes a change of hands wait for the commit,
-- and lets cursor saves through.
create function {eventbus.fence}(
    first_lane bigint, first_position bigint, node text, lanes bigint[], tokens bigint[]
) returns void language plpgsql as $$
begin
    if first_lane is not null and (current_setting('eventbus_outbox.role', true) <> '') is not true then
        perform {eventbus.check_acknowledged}(first_lane, first_position);
    end if;
    for nth in 1 .. cardinality(lanes) loop
        perform from {eventbus.lane}
        where id = lanes[nth] and token = tokens[nth] and holder = node
            and claimed_under = {eventbus.incarnation}()
        for key share;
        if not found then
            raise sqlstate 'EB001' using message = 'the node has lost its lease';
        end if;
    end loop;
    -- Deferred triggers run under the role that the handler left in force.
    if current_setting('eventbus_outbox.handler_role', true) <> '' then
        perform set_config('role', current_setting('eventbus_outbox.handler_role'), true);
    end if;
end
$$;

-- Waits for any other transaction that works on this key of the saga, which may have no row yet.
-- It then returns the instances that an event of this tenant may reach.
create function {eventbus.lock_instances}(saga bigint, wanted_key text, wanted_scope text)
returns setof {eventbus.saga_instance} language plpgsql set enable_seqscan = off as $$
begin
    perform pg_advisory_xact_lock(pg_typeof(null::{eventbus.saga_instance})::oid::int, hashtext(saga || wanted_key));
    if wanted_scope = '' then
        return query select * from {eventbus.saga_instance}
        where consumer = saga and key_hash = wanted_key order by scope limit 2;
    else
        return query select * from {eventbus.saga_instance}
        where consumer = saga and key_hash = wanted_key and scope in ('', wanted_scope);
    end if;
end
$$;

-- Whether a row is in the way of a group's new event, or its lane is lost. The event waits for the
-- answer, so this brings its own settings and plan, and needs no transaction around it.
create function {eventbus.is_blocked}(holds boolean, of_lane bigint, of_strand bigint, held_token bigint)
returns boolean language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan
as $$
begin
    return exists (select from {eventbus.delivery} where lane + 0 = of_lane and strand = of_strand and dead = false)
        or holds and exists (select from {eventbus.delivery} where lane + 0 = of_lane and strand = of_strand and dead = true)
        or not exists (select from {eventbus.lane} where id = of_lane and token = held_token);
end
$$;
