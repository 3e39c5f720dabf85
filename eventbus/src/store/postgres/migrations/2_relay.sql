-- Moves up to `chunk` committed events from the outbox into the log, lowest turn first, and
-- reports what a node polls for. An event that committed before another was published has the
-- lower turn and is visible whenever the other is, so it gets the lower position.
--
-- The hint says that no row up to `hint_turn` is left of those that `hint_snapshot` could see. So
-- a row that is left has a higher turn, or belongs to a transaction that had not committed then.
--
-- `news` has the events beyond `hint_head`, if they are few and small, and have no headers, which
-- a node of format 1 could not read there. An answer that overflows the
-- server's buffer of 8 kB is sent before the commit, and would let a frozen node keep the lock.
create or replace function {eventbus.relay}(
    chunk int, hint_incarnation text, hint_snapshot pg_snapshot, hint_turn bigint, hint_head bigint,
    out head bigint, out behind boolean, out next_delayed_micros bigint, out revision bigint,
    out nodes_expired boolean, out incarnation text, out snapshot text, out last_turn bigint,
    out news text
) language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set jit = off
set plan_cache_mode = force_generic_plan
as $$
declare
    chunk_bytes constant bigint := 8 * 1024 * 1024;
    -- Its row type's, since a cast to regclass cannot read the escapes in the schema's name.
    outbox_id constant oid := pg_typeof(null::{eventbus.outbox});
    news_events constant int := 16;
    news_bytes constant int := 6 * 1024;
    more_is_due boolean := false;
    wanted int := chunk;
    places tid[];
    turns bigint[];
    bytes bigint;
    deleted bigint;
begin
    -- With nothing to move, a pass would succeed for ever on a server that is no longer the primary.
    if current_setting('transaction_read_only') = 'on' then
        raise read_only_sql_transaction using message = 'the server is read-only';
    end if;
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
        select array_agg(place) filter (where bytes_before < chunk_bytes),
            count(*) = chunk or max(bytes_before) >= chunk_bytes
        into places, more_is_due
        from (
            select place, sum(size) over (order by due_at, turn) - size as bytes_before
            from (
                select ctid as place, due_at, turn, octet_length(payload) as size
                from {eventbus.delayed} where due_at <= {now}
                order by due_at, turn limit chunk
                for update skip locked
            ) as locked
        ) as summed;
        with due as (delete from {eventbus.delayed} where ctid = any (places) returning *)
        insert into {eventbus.outbox}
            (id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload, headers)
        select id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload, headers
        from due order by due_at, turn;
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
            where turn + 0 <= hint_turn and xid = any (array(
                -- One that is still open may have very many rows, none of which is visible.
                select pending from pg_snapshot_xip(hint_snapshot) as pending
                where pg_visible_in_snapshot(pending, pg_current_snapshot())
            ))
            union all
            (select ctid, turn, octet_length(payload) from {eventbus.outbox}
             where turn > hint_turn order by turn limit wanted)
            order by turn limit wanted
        ) as waiting;
        exit when bytes <= chunk_bytes or cardinality(turns) = 1;
        wanted := cardinality(turns) / 2;
    end loop;
    last_turn := greatest(turns[cardinality(turns)], case when not behind then hint_turn end);
    behind := behind or more_is_due is true;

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
            traceparent, tracestate, depth, payload, headers)
        select head + width_bucket(turn, (select turns)), published_at,
            id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload, headers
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
            and headers is null
        having count(*) = head - hint_head;
        news := case when octet_length(news) <= news_bytes then news end;
    end if;
end
$$;

-- The functions run with their caller's rights, so access to the schema and its tables guards them.
do $$
declare
    routine regprocedure;
begin
    for routine in
        select oid from pg_proc
        where pronamespace = (select typnamespace from pg_type where oid = pg_typeof(null::{eventbus.meta}))
            and proname in ('address', 'begin_handler', 'cancel', 'check_acknowledged', 'claim_key', 'fence',
                'incarnation', 'is_blocked', 'key_lifetime', 'lock_instances', 'publish', 'read_log', 'relay', 'take_key')
    loop
        execute format('grant execute on function %s to public', routine);
    end loop;
end
$$;
