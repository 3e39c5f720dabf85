-- Changes whenever commits may have been lost: with a restart, a failover or a restore.
create function {eventbus.incarnation}() returns text language sql stable
return extract(epoch from pg_postmaster_start_time()) || ':' || pg_typeof(null::{eventbus.outbox})::oid;

-- Moves up to `chunk` committed events from the outbox into the log, lowest turn first, and
-- reports what a node polls for. An event that committed before another was published has the
-- lower turn and is visible whenever the other is, so it gets the lower position.
--
-- The hint says that no row up to `hint_turn` is left of those that `hint_snapshot` could see. So
-- a row that is left has a higher turn, or belongs to a transaction that had not committed then.
--
-- `news` has the events beyond `hint_head`, if they are few and small. An answer that overflows the
-- server's buffer of 8 kB is sent before the commit, and would let a frozen node keep the lock.
create function {eventbus.relay}(
    chunk int, hint_incarnation text, hint_snapshot pg_snapshot, hint_turn bigint, hint_head bigint,
    out head bigint, out behind boolean, out next_delayed_micros bigint, out revision bigint,
    out nodes_expired boolean, out incarnation text, out snapshot text, out last_turn bigint,
    out news text
) language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_generic_plan
as $$
declare
    chunk_bytes constant bigint := 32 * 1024 * 1024;
    -- Its row type's, since a cast to regclass cannot read the escapes in the schema's name.
    outbox_id constant oid := pg_typeof(null::{eventbus.outbox});
    news_events constant int := 16;
    news_bytes constant int := 6 * 1024;
    released bigint := 0;
    wanted int := chunk;
    places tid[];
    turns bigint[];
    bytes bigint;
    deleted bigint;
begin
    incarnation := {eventbus.incarnation}();
    if hint_incarnation is distinct from incarnation then
        hint_snapshot := null;
        hint_turn := 0;
        hint_head := null;
    end if;
    -- A position that a node has seen must survive a crash of the server.
    if current_setting('synchronous_commit') = 'off' then
        perform set_config('synchronous_commit', 'local', true);
    end if;
    perform pg_advisory_xact_lock(outbox_id::int, 1);

    if exists (select from {eventbus.delayed} where due_at <= {now}) then
        with due as (
            delete from {eventbus.delayed} where ctid = any (array(
                select ctid from {eventbus.delayed} where due_at <= {now}
                order by due_at, turn limit chunk
                for update skip locked
            ))
            returning *
        )
        insert into {eventbus.outbox}
            (id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload)
        select id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload
        from due order by due_at, turn;
        get diagnostics released = row_count;
    end if;

    loop
        -- `turn + 0` keeps the first two branches on the index of transaction IDs.
        select array_agg(place), array_agg(turn order by turn), coalesce(sum(size), 0),
            count(*) = wanted, pg_current_snapshot()::text
        into places, turns, bytes, behind, snapshot
        from (
            select ctid as place, turn, octet_length(payload) as size from {eventbus.outbox}
            where xid >= pg_snapshot_xmax(hint_snapshot)
                and xid < pg_snapshot_xmax(pg_current_snapshot()) and turn + 0 <= hint_turn
            union all
            select ctid, turn, octet_length(payload) from {eventbus.outbox}
            where xid = any (array(select pg_snapshot_xip(hint_snapshot))) and turn + 0 <= hint_turn
            union all
            (select ctid, turn, octet_length(payload) from {eventbus.outbox}
             where turn > hint_turn order by turn limit wanted)
            order by turn limit wanted
        ) as waiting;
        exit when bytes <= chunk_bytes or cardinality(turns) = 1;
        wanted := cardinality(turns) / 2;
    end loop;
    last_turn := greatest(turns[cardinality(turns)], case when not behind then hint_turn end);
    behind := behind or released = chunk;

    -- Not `max` or `min`: planned while its table is empty, that reads the whole index.
    select coalesce((select position from {eventbus.log} order by position desc limit 1), pruned_through),
        meta.revision,
        (select extract(epoch from due_at - {now}) * 1000000 from {eventbus.delayed}
         order by due_at limit 1),
        exists (select from {eventbus.node} where expires_at < {now})
    into head, revision, next_delayed_micros, nodes_expired
    from {eventbus.meta};

    if places is not null then
        -- `width_bucket` finds a turn's rank by bisection, so that no payload is sorted. Without
        -- the subquery, it would copy the array for each row.
        insert into {eventbus.log} (position, published_at,
            id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload)
        select head + width_bucket(turn, (select turns)), published_at,
            id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload
        from {eventbus.outbox} where ctid = any (places);
        delete from {eventbus.outbox} where ctid = any (places);
        get diagnostics deleted = row_count;
        if deleted <> cardinality(places) then
            raise serialization_failure using message = 'rows left the outbox by another way than the relay';
        end if;
        head := head + deleted;
    end if;

    if head - hint_head between 1 and news_events then
        select json_agg(json_build_array(position, (extract(epoch from published_at) * 1000000)::bigint,
            id, name, key, (extract(epoch from occurred_at) * 1000000)::bigint, tenant,
            correlation_id, causation_id, traceparent, tracestate, depth, payload))::text
        into news
        from {eventbus.log} where position > hint_head and octet_length(payload) <= news_bytes
        having count(*) = head - hint_head;
        news := case when octet_length(news) <= news_bytes then news end;
    end if;
end
$$;

-- A function, so that its plan stays on the index however small the log was when it was made.
create function {eventbus.read_log}(after bigint, through bigint) returns setof {eventbus.log}
language plpgsql stable
set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_generic_plan
as $$
begin
    return query
    select * from {eventbus.log} where position > after and position <= through order by position;
end
$$;
