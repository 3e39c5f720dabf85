--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: eventbus; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA eventbus;


--
-- Name: address(); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.address() RETURNS text
    LANGUAGE sql STABLE
    RETURN ('98697665-a019-4f03-839e-467e1f020d79'::text || (current_database())::text);


--
-- Name: begin_handler(text, bigint[], bigint[]); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.begin_handler(label text, lanes bigint[], positions bigint[]) RETURNS text
    LANGUAGE plpgsql
    AS $$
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
        insert into "eventbus".acknowledgement (lane, position) values (lanes[1], positions[1])
        on conflict do nothing;
        return case when found then lanes[1] || ' ' || positions[1] else '' end;
    end if;
    with inserted as (
        insert into "eventbus".acknowledgement (lane, position) select * from unnest(lanes, positions)
        on conflict do nothing
        returning *
    )
    select coalesce(string_agg(lane || ' ' || position, ','), '') into fresh from inserted;
    return fresh;
end
$$;


--
-- Name: cancel(text); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.cancel(event_id text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
    gone record;
begin
    delete from "eventbus".delayed where id = event_id returning key_scope, key_holder into gone;
    if not found then
        return false;
    end if;
    if gone.key_scope is not null then
        update "eventbus".idempotency_key set cancelled = cancelled + 1
        where scope = gone.key_scope and first_id = gone.key_holder;
        delete from "eventbus".idempotency_key where scope = gone.key_scope and cancelled >= events;
    end if;
    return true;
end
$$;


--
-- Name: check_acknowledged(bigint, bigint); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.check_acknowledged(first_lane bigint, first_position bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if current_setting('eventbus_outbox.role', true) <> '' then
        return;
    end if;
    perform from "eventbus".acknowledgement where lane = first_lane and position = first_position;
    if not found then
        raise sqlstate 'EB002' using message = 'the handler rolled back the transaction that it was lent';
    end if;
end
$$;


--
-- Name: claim_key(text, text, bigint, interval); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.claim_key(wanted_scope text, own_id text, own_events bigint, lifetime interval, OUT first_id text, OUT events bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
begin
    if wanted_scope is null then
        select own_id, own_events into first_id, events;
    elsif current_setting('transaction_isolation') = 'read committed' then
        select * into first_id, events
        from "eventbus".take_key(wanted_scope, own_id, own_events, lifetime);
    else
        -- At these levels a hidden duplicate is an error, which must not abort the caller.
        begin
            select * into first_id, events
            from "eventbus".take_key(wanted_scope, own_id, own_events, lifetime);
        exception when serialization_failure then
            null;
        end;
    end if;
end
$$;


--
-- Name: copy_headers(); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.copy_headers() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    select headers into new.headers from "eventbus".log where position = new.position and id = new.id;
    return new;
end
$$;


--
-- Name: drop_seek(); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.drop_seek() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    update "eventbus".consumer set seek_cursor = null, seek_skips = false
    where key = new.consumer and seek_cursor is not null;
    return null;
end
$$;


--
-- Name: fence(bigint, bigint, text, bigint[], bigint[]); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.fence(first_lane bigint, first_position bigint, node text, lanes bigint[], tokens bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
    if first_lane is not null and (current_setting('eventbus_outbox.role', true) <> '') is not true then
        perform "eventbus".check_acknowledged(first_lane, first_position);
    end if;
    for nth in 1 .. cardinality(lanes) loop
        perform from "eventbus".lane
        where id = lanes[nth] and token = tokens[nth] and holder = node
            and claimed_under = "eventbus".incarnation()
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


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: outbox; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.outbox (
    turn bigint NOT NULL,
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    published_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    depth bigint NOT NULL,
    id text NOT NULL,
    name text NOT NULL,
    key text,
    tenant text,
    correlation_id text,
    causation_id text,
    traceparent text,
    tracestate text,
    payload text NOT NULL,
    headers text
)
WITH (vacuum_truncate='false', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000');


--
-- Name: incarnation(); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.incarnation() RETURNS text
    LANGUAGE sql STABLE
    RETURN ((EXTRACT(epoch FROM pg_postmaster_start_time()) || ':'::text) || (pg_typeof(NULL::eventbus.outbox))::oid);


--
-- Name: is_blocked(boolean, bigint, bigint, bigint); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.is_blocked(holds boolean, of_lane bigint, of_strand bigint, held_token bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    return exists (select from "eventbus".delivery where lane + 0 = of_lane and strand = of_strand and dead = false)
        or holds and exists (select from "eventbus".delivery where lane + 0 = of_lane and strand = of_strand and dead = true)
        or not exists (select from "eventbus".lane where id = of_lane and token = held_token);
end
$$;


--
-- Name: keep_takes(); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.keep_takes() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
    select jsonb_agg(distinct name)::text into new.takes
    from jsonb_array_elements_text(new.takes::jsonb || new.known_takes::jsonb) as name;
    new.known_takes := new.takes;
    return new;
end
$$;


--
-- Name: key_lifetime(interval, timestamp with time zone); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.key_lifetime(key_window interval, due_at timestamp with time zone) RETURNS interval
    LANGUAGE sql STABLE
    RETURN GREATEST(key_window, make_interval(secs => (EXTRACT(epoch FROM (due_at - statement_timestamp())))::double precision));


--
-- Name: saga_instance; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.saga_instance (
    consumer bigint NOT NULL,
    ignored bigint NOT NULL,
    started_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone,
    key_hash text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL,
    tenant text,
    correlation_id text NOT NULL,
    phase text NOT NULL,
    state text,
    timers text NOT NULL,
    early text NOT NULL,
    history text NOT NULL
)
WITH (fillfactor='70', vacuum_truncate='false');


--
-- Name: lock_instances(bigint, text, text); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.lock_instances(saga bigint, wanted_key text, wanted_scope text) RETURNS SETOF eventbus.saga_instance
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
begin
    perform pg_advisory_xact_lock(pg_typeof(null::"eventbus".saga_instance)::oid::int, hashtext(saga || wanted_key));
    if wanted_scope = '' then
        return query select * from "eventbus".saga_instance
        where consumer = saga and key_hash = wanted_key order by scope limit 2;
    else
        return query select * from "eventbus".saga_instance
        where consumer = saga and key_hash = wanted_key and scope in ('', wanted_scope);
    end if;
end
$$;


--
-- Name: publish(text, text, text, text, text, text, timestamp with time zone, timestamp with time zone, text, interval, text, text, jsonb); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.publish(name text, payload text, key text DEFAULT NULL::text, tenant text DEFAULT NULL::text, correlation_id text DEFAULT NULL::text, causation_id text DEFAULT NULL::text, occurred_at timestamp with time zone DEFAULT NULL::timestamp with time zone, due_at timestamp with time zone DEFAULT NULL::timestamp with time zone, idempotency_key text DEFAULT NULL::text, idempotency_window interval DEFAULT '24:00:00'::interval, traceparent text DEFAULT NULL::text, tracestate text DEFAULT NULL::text, headers jsonb DEFAULT NULL::jsonb) RETURNS text
    LANGUAGE plpgsql
    AS $_$
declare
    -- A version 4 UUID becomes version 7: the time in front, and two more bits of version.
    event_id text := encode(set_bit(set_bit(overlay(
        uuid_send(gen_random_uuid())
        placing substring(int8send((extract(epoch from clock_timestamp()) * 1000)::bigint) from 3)
        from 1 for 6
    ), 52, 1), 53, 1), 'hex')::uuid;
    scope text := encode(sha256(convert_to(
        name || E'\n' || coalesce(octet_length(tenant) || ':' || tenant, '') || E'\n' || idempotency_key,
        'UTF8')), 'hex');
    holder_id text;
    header record;
    header_bytes bigint := 0;
begin
    if name is null or name !~ '^([A-Za-z0-9_-]+[.])+v(0|[1-9][0-9]{0,8})$' then
        raise invalid_parameter_value using message = format(
            'the event name %L is not dot-separated segments that end in a version, such as order.paid.v1',
            name);
    end if;
    if greatest(octet_length(name), octet_length(key), octet_length(tenant),
        octet_length(correlation_id), octet_length(causation_id), octet_length(idempotency_key),
        octet_length(traceparent), octet_length(tracestate)) > 1024
    then
        raise program_limit_exceeded using message = 'an envelope field is over the limit of 1024 bytes';
    end if;
    if idempotency_key = '' then
        raise invalid_parameter_value using message = 'the idempotency key is empty; pass null for none';
    end if;
    if idempotency_key is not null and (idempotency_window > '0') is not true then
        raise invalid_parameter_value using message = 'the idempotency window must be longer than zero';
    end if;
    if octet_length(payload) > 8388608 then
        raise program_limit_exceeded using message = 'the payload is over the limit of 8388608 bytes';
    end if;
    if payload::json is null then
        raise null_value_not_allowed using message = 'the payload must be JSON text, not null';
    end if;
    if least(occurred_at, due_at) < '0001-01-01Z' or greatest(occurred_at, due_at) >= '10000-01-01Z' then
        raise datetime_field_overflow using message = 'times must lie in the years 1 to 9999';
    end if;
    headers := nullif(nullif(headers, 'null'), '{}');
    if jsonb_typeof(headers) <> 'object' then
        raise invalid_parameter_value using message = 'the headers must be a JSON object, such as {"actor": "u-7"}';
    end if;
    for header in select * from jsonb_each(headers) as member (name, value) loop
        if header.name !~ '^[!-~]{1,255}$' then
            raise invalid_parameter_value using message = format(
                'the header name %L is not 1 to 255 ASCII characters without spaces', header.name);
        elsif lower(header.name) ~ '^(ce_.*|content-type|traceparent|tracestate)$' then
            raise invalid_parameter_value using message = format(
                'the header name %L is reserved for the envelope; choose another', header.name);
        elsif jsonb_typeof(header.value) <> 'string' then
            raise invalid_parameter_value using message = format(
                'the value of the header %L is not text; put it in quotes', header.name);
        end if;
        header_bytes := header_bytes + octet_length(header.name) + octet_length(headers ->> header.name);
    end loop;
    if header_bytes > 16384 then
        raise program_limit_exceeded using message = 'the headers are over the limit of 16384 bytes';
    end if;

    select first_id into holder_id
    from "eventbus".claim_key(scope, event_id, 1, "eventbus".key_lifetime(idempotency_window, due_at));
    if holder_id is null then
        raise serialization_failure using message = 'a concurrent transaction has this idempotency key';
    elsif holder_id <> event_id then
        return holder_id;
    end if;

    occurred_at := coalesce(occurred_at, statement_timestamp());
    if due_at is null then
        insert into "eventbus".outbox (id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload, headers)
        values (event_id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, 0, payload, headers::text);
    else
        insert into "eventbus".delayed (due_at, id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload, headers, key_scope, key_holder)
        values (due_at, event_id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, 0, payload, headers::text, scope, event_id);
    end if;
    -- Commits that notify wait for each other, so only one open transaction at a time does.
    if pg_try_advisory_xact_lock(pg_typeof(null::"eventbus".outbox)::oid::int, 2) then
        perform pg_notify('eventbus_748026594a1ab029', '');
    end if;
    return event_id;
end
$_$;


--
-- Name: log; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.log (
    "position" bigint NOT NULL,
    published_at timestamp with time zone NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    depth bigint NOT NULL,
    id text NOT NULL,
    name text NOT NULL,
    key text,
    tenant text,
    correlation_id text,
    causation_id text,
    traceparent text,
    tracestate text,
    payload text NOT NULL,
    headers text
)
WITH (vacuum_truncate='false', autovacuum_vacuum_scale_factor='0.05');


--
-- Name: read_log(bigint, bigint); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.read_log(after bigint, through bigint) RETURNS SETOF eventbus.log
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
begin
    return query
    select * from "eventbus".log where position > after and position <= through order by position;
end
$$;


--
-- Name: relay(integer, text, pg_snapshot, bigint, bigint); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.relay(chunk integer, hint_incarnation text, hint_snapshot pg_snapshot, hint_turn bigint, hint_head bigint, OUT head bigint, OUT behind boolean, OUT next_delayed_micros bigint, OUT revision bigint, OUT nodes_expired boolean, OUT incarnation text, OUT snapshot text, OUT last_turn bigint, OUT news text) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
declare
    chunk_bytes constant bigint := 8 * 1024 * 1024;
    -- Its row type's, since a cast to regclass cannot read the escapes in the schema's name.
    outbox_id constant oid := pg_typeof(null::"eventbus".outbox);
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
    incarnation := "eventbus".incarnation();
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

    if exists (select from "eventbus".delayed where due_at <= statement_timestamp()) then
        select array_agg(place) filter (where bytes_before < chunk_bytes),
            count(*) = chunk or max(bytes_before) >= chunk_bytes
        into places, more_is_due
        from (
            select place, sum(size) over (order by due_at, turn) - size as bytes_before
            from (
                select ctid as place, due_at, turn, octet_length(payload) as size
                from "eventbus".delayed where due_at <= statement_timestamp()
                order by due_at, turn limit chunk
                for update skip locked
            ) as locked
        ) as summed;
        with due as (delete from "eventbus".delayed where ctid = any (places) returning *)
        insert into "eventbus".outbox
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
            select ctid as place, turn, octet_length(payload) as size from "eventbus".outbox
            where xid >= pg_snapshot_xmax(hint_snapshot)
                and xid < pg_snapshot_xmax(pg_current_snapshot()) and turn + 0 <= hint_turn
            union all
            select ctid, turn, octet_length(payload) from "eventbus".outbox
            where turn + 0 <= hint_turn and xid = any (array(
                -- One that is still open may have very many rows, none of which is visible.
                select pending from pg_snapshot_xip(hint_snapshot) as pending
                where pg_visible_in_snapshot(pending, pg_current_snapshot())
            ))
            union all
            (select ctid, turn, octet_length(payload) from "eventbus".outbox
             where turn > hint_turn order by turn limit wanted)
            order by turn limit wanted
        ) as waiting;
        exit when bytes <= chunk_bytes or cardinality(turns) = 1;
        wanted := cardinality(turns) / 2;
    end loop;
    last_turn := greatest(turns[cardinality(turns)], case when not behind then hint_turn end);
    behind := behind or more_is_due is true;

    -- Not `max` or `min`: planned while its table is empty, that reads the whole index.
    select coalesce((select position from "eventbus".log order by position desc limit 1), pruned_through),
        meta.revision,
        (select extract(epoch from due_at - statement_timestamp()) * 1000000 from "eventbus".delayed
         order by due_at limit 1),
        exists (select from "eventbus".node where expires_at < statement_timestamp())
    into head, revision, next_delayed_micros, nodes_expired
    from "eventbus".meta;

    if places is not null then
        -- `width_bucket` finds a turn's rank by bisection, so that no payload is sorted. Without
        -- the subquery, it would copy the array for each row.
        insert into "eventbus".log (position, published_at,
            id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload, headers)
        select head + width_bucket(turn, (select turns)), published_at,
            id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload, headers
        from "eventbus".outbox where ctid = any (places);
        delete from "eventbus".outbox where ctid = any (places);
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
        from "eventbus".log where position > hint_head and octet_length(payload) <= news_bytes
            and headers is null
        having count(*) = head - hint_head;
        news := case when octet_length(news) <= news_bytes then news end;
    end if;
end
$$;


--
-- Name: take_key(text, text, bigint, interval); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.take_key(wanted_scope text, own_id text, own_events bigint, lifetime interval, OUT holder_id text, OUT holder_events bigint) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
    loop
        insert into "eventbus".idempotency_key
        values (wanted_scope, own_id, own_events, statement_timestamp() + lifetime)
        on conflict do nothing
        returning first_id, events into holder_id, holder_events;
        exit when found;

        select first_id, events into holder_id, holder_events from "eventbus".idempotency_key
        where scope = wanted_scope and expires_at > statement_timestamp();
        exit when found;

        delete from "eventbus".idempotency_key
        where scope = wanted_scope and expires_at <= statement_timestamp();
    end loop;
end
$$;


--
-- Name: acknowledgement; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.acknowledgement (
    lane bigint NOT NULL,
    "position" bigint NOT NULL
)
WITH (vacuum_truncate='false', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000');


--
-- Name: consumer; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.consumer (
    key bigint NOT NULL,
    id text NOT NULL,
    formerly text,
    ordering text NOT NULL,
    broadcast boolean NOT NULL,
    holds boolean NOT NULL,
    takes text NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    rows_revision bigint DEFAULT 0 NOT NULL,
    kafka_floor text,
    kafka_seek text,
    ignores text DEFAULT '[]'::text NOT NULL,
    former_ids text DEFAULT '[]'::text NOT NULL,
    taken_after text DEFAULT '{}'::text NOT NULL,
    seek_cursor bigint,
    seek_skips boolean DEFAULT false NOT NULL,
    known_takes text,
    taken_since text DEFAULT '{}'::text NOT NULL,
    flow text DEFAULT '{}'::text NOT NULL
);


--
-- Name: consumer_key_seq; Type: SEQUENCE; Schema: eventbus; Owner: -
--

ALTER TABLE eventbus.consumer ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME eventbus.consumer_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: delayed; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.delayed (
    turn bigint NOT NULL,
    due_at timestamp with time zone NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    depth bigint NOT NULL,
    id text NOT NULL,
    name text NOT NULL,
    key text,
    tenant text,
    correlation_id text,
    causation_id text,
    traceparent text,
    tracestate text,
    payload text NOT NULL,
    key_scope text,
    key_holder text,
    headers text,
    debounce_scope text,
    debounce_until timestamp with time zone
)
WITH (vacuum_truncate='false');


--
-- Name: delayed_turn_seq; Type: SEQUENCE; Schema: eventbus; Owner: -
--

ALTER TABLE eventbus.delayed ALTER COLUMN turn ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME eventbus.delayed_turn_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: delivery; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.delivery (
    consumer bigint NOT NULL,
    lane bigint NOT NULL,
    strand bigint NOT NULL,
    "position" bigint NOT NULL,
    due_at timestamp with time zone,
    published_at timestamp with time zone NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    depth bigint NOT NULL,
    attempts bigint NOT NULL,
    running boolean NOT NULL,
    interrupted boolean NOT NULL,
    dead boolean NOT NULL,
    reference text,
    cause text,
    last_error text,
    errors text NOT NULL,
    source text,
    flaw text,
    id text NOT NULL,
    name text NOT NULL,
    key text,
    tenant text,
    correlation_id text,
    causation_id text,
    traceparent text,
    tracestate text,
    payload text NOT NULL,
    unreadable boolean DEFAULT false NOT NULL,
    resubmitted boolean DEFAULT false NOT NULL,
    headers text DEFAULT ''::text,
    snoozed boolean DEFAULT false NOT NULL,
    resubmitted_at timestamp with time zone
)
WITH (vacuum_truncate='false');


--
-- Name: erased; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.erased (
    identity text NOT NULL COLLATE pg_catalog."C",
    erased_at timestamp with time zone NOT NULL
);


--
-- Name: forwarded; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.forwarded (
    id bigint NOT NULL,
    topic text NOT NULL,
    number bigint NOT NULL,
    partitions bigint NOT NULL,
    first_offset bigint NOT NULL,
    last_offset bigint NOT NULL,
    first_position bigint NOT NULL,
    last_position bigint NOT NULL,
    digest bigint NOT NULL,
    places text NOT NULL,
    written_at timestamp with time zone NOT NULL
);


--
-- Name: forwarded_id_seq; Type: SEQUENCE; Schema: eventbus; Owner: -
--

ALTER TABLE eventbus.forwarded ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME eventbus.forwarded_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: idempotency_key; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.idempotency_key (
    scope text NOT NULL COLLATE pg_catalog."C",
    first_id text NOT NULL,
    events bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    cancelled bigint DEFAULT 0 NOT NULL
)
WITH (vacuum_truncate='false');


--
-- Name: lane; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.lane (
    id bigint NOT NULL,
    consumer bigint NOT NULL,
    number bigint NOT NULL,
    private_to text,
    topic text,
    base bigint DEFAULT 0 NOT NULL,
    kafka_floor text,
    cursor bigint NOT NULL,
    suspect_through bigint DEFAULT 0 NOT NULL,
    holder text,
    token bigint DEFAULT 0 NOT NULL,
    claimed_under text,
    began_at bigint,
    bad_headers text DEFAULT '[]'::text NOT NULL
)
WITH (fillfactor='50');


--
-- Name: lane_id_seq; Type: SEQUENCE; Schema: eventbus; Owner: -
--

ALTER TABLE eventbus.lane ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME eventbus.lane_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: lapsed_lane; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.lapsed_lane (
    id bigint NOT NULL,
    consumer bigint NOT NULL,
    number bigint NOT NULL,
    private_to text NOT NULL,
    topic text,
    base bigint NOT NULL,
    kafka_floor text,
    cursor bigint NOT NULL,
    token bigint NOT NULL,
    lapsed_at timestamp with time zone NOT NULL
);


--
-- Name: ledger; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.ledger (
    turn bigint NOT NULL,
    n bigint
);


--
-- Name: ledger_turn_seq; Type: SEQUENCE; Schema: eventbus; Owner: -
--

CREATE SEQUENCE eventbus.ledger_turn_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: ledger_turn_seq; Type: SEQUENCE OWNED BY; Schema: eventbus; Owner: -
--

ALTER SEQUENCE eventbus.ledger_turn_seq OWNED BY eventbus.ledger.turn;


--
-- Name: member; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.member (
    consumer bigint NOT NULL,
    node text NOT NULL,
    takes text NOT NULL,
    ignores text DEFAULT '[]'::text NOT NULL,
    known_takes text,
    ordering text,
    renamed_from text,
    slow_calls text DEFAULT '[]'::text NOT NULL,
    missed_events boolean DEFAULT false NOT NULL
);


--
-- Name: meta; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.meta (
    singleton boolean NOT NULL,
    format bigint NOT NULL,
    oldest_compatible_format bigint NOT NULL,
    revision bigint NOT NULL,
    pruned_through bigint NOT NULL,
    identity text NOT NULL,
    forwarded_after bigint,
    CONSTRAINT meta_singleton_check CHECK (singleton)
);


--
-- Name: node; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.node (
    id text NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    leaving boolean NOT NULL
)
WITH (fillfactor='50');


--
-- Name: outbox_turn_seq; Type: SEQUENCE; Schema: eventbus; Owner: -
--

ALTER TABLE eventbus.outbox ALTER COLUMN turn ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME eventbus.outbox_turn_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: permit; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.permit (
    scope text NOT NULL,
    tenant text NOT NULL,
    node text NOT NULL,
    held bigint NOT NULL,
    wanted bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    interval_nanos bigint NOT NULL
)
WITH (fillfactor='50', vacuum_truncate='false');


--
-- Name: presence; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.presence (
    node text NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    retention_micros bigint,
    publishes text NOT NULL,
    lapsed boolean DEFAULT false NOT NULL,
    problems text DEFAULT '[]'::text NOT NULL,
    retention_by_name text DEFAULT '{}'::text NOT NULL
);


--
-- Name: receipt; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.receipt (
    identity text NOT NULL COLLATE pg_catalog."C",
    lane bigint NOT NULL,
    "position" bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    digest text
)
WITH (vacuum_truncate='false');


--
-- Name: retention; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.retention (
    singleton boolean NOT NULL,
    micros bigint,
    pruned_through bigint NOT NULL,
    pruned_until timestamp with time zone,
    by_name text DEFAULT '{}'::text NOT NULL,
    CONSTRAINT retention_singleton_check CHECK (singleton)
);


--
-- Name: saga_route; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.saga_route (
    consumer bigint NOT NULL,
    "position" bigint NOT NULL,
    strand bigint NOT NULL
)
WITH (vacuum_truncate='false', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000');


--
-- Name: schedule; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.schedule (
    id text NOT NULL,
    state text NOT NULL
);


--
-- Name: skipped; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.skipped (
    consumer bigint NOT NULL,
    topic text NOT NULL,
    reason text NOT NULL,
    records bigint NOT NULL
);


--
-- Name: strand_head; Type: VIEW; Schema: eventbus; Owner: -
--

CREATE VIEW eventbus.strand_head AS
 SELECT head.consumer,
    head.lane,
    head.strand,
    head."position",
    head.due_at,
    head.published_at,
    head.occurred_at,
    head.depth,
    head.attempts,
    head.running,
    head.interrupted,
    head.dead,
    head.reference,
    head.cause,
    head.last_error,
    head.errors,
    head.source,
    head.flaw,
    head.id,
    head.name,
    head.key,
    head.tenant,
    head.correlation_id,
    head.causation_id,
    head.traceparent,
    head.tracestate,
    head.payload,
    head.unreadable,
    head.resubmitted,
    head.headers,
    head.snoozed,
    head.resubmitted_at,
    COALESCE((head."position" > ( SELECT min(parked."position") AS min
           FROM eventbus.delivery parked
          WHERE (((parked.lane + 0) = head.lane) AND (parked.strand = head.strand) AND (parked.dead = true)))), false) AS behind_dead_letter
   FROM eventbus.delivery head
  WHERE ((head.due_at IS NOT NULL) AND (head."position" = ( SELECT min(live."position") AS min
           FROM eventbus.delivery live
          WHERE (((live.lane + 0) = head.lane) AND (live.strand = head.strand) AND (live.dead = false)))));


--
-- Name: unforwarded; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.unforwarded (
    name text NOT NULL,
    after_position bigint NOT NULL,
    through_position bigint NOT NULL
);


--
-- Name: unreadable; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.unreadable (
    consumer bigint NOT NULL,
    name_hash bigint NOT NULL,
    name text NOT NULL,
    since timestamp with time zone NOT NULL
);


--
-- Name: watermark; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.watermark (
    topic text NOT NULL,
    number bigint NOT NULL,
    end_offset bigint NOT NULL,
    history text,
    verified_through bigint DEFAULT 0 NOT NULL,
    arrivals text DEFAULT '[]'::text NOT NULL,
    gone boolean DEFAULT false NOT NULL
)
WITH (fillfactor='50');


--
-- Name: ledger turn; Type: DEFAULT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.ledger ALTER COLUMN turn SET DEFAULT nextval('eventbus.ledger_turn_seq'::regclass);


--
-- Data for Name: acknowledgement; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.acknowledgement (lane, "position") FROM stdin;
\.


--
-- Data for Name: consumer; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.consumer (key, id, formerly, ordering, broadcast, holds, takes, paused, rows_revision, kafka_floor, kafka_seek, ignores, former_ids, taken_after, seek_cursor, seek_skips, known_takes, taken_since, flow) FROM stdin;
3	fifo	\N	fifo	f	f	["test.ticked.v1"]	f	0	\N	\N	[]	[]	{"test.ticked.v1":{"surely":7,"possibly":7}}	\N	f	["test.ticked.v1"]	{}	{"declared":{"rate":null,"rate_per_tenant":null,"rate_group":null,"concurrency":null,"concurrency_per_tenant":null,"fair":false},"rate":null,"rate_per_tenant":null,"paused_tenants":[],"outage":null,"own_key":null,"is_saga":false,"erased_at":0}
4	keyed	\N	keyed	f	f	["test.ticked.v1"]	f	0	\N	\N	[]	[]	{"test.ticked.v1":{"surely":7,"possibly":7}}	\N	f	["test.ticked.v1"]	{}	{"declared":{"rate":null,"rate_per_tenant":null,"rate_group":null,"concurrency":null,"concurrency_per_tenant":null,"fair":false},"rate":null,"rate_per_tenant":null,"paused_tenants":[],"outage":null,"own_key":null,"is_saga":false,"erased_at":0}
5	held	\N	keyed	f	t	["test.ticked.v1"]	f	0	\N	\N	[]	[]	{"test.ticked.v1":{"surely":7,"possibly":7}}	\N	f	["test.ticked.v1"]	{}	{"declared":{"rate":null,"rate_per_tenant":null,"rate_group":null,"concurrency":null,"concurrency_per_tenant":null,"fair":false},"rate":null,"rate_per_tenant":null,"paused_tenants":[],"outage":null,"own_key":null,"is_saga":false,"erased_at":0}
6	unordered	\N	unordered	f	f	["test.ticked.v1"]	f	0	\N	\N	[]	[]	{"test.ticked.v1":{"surely":7,"possibly":7}}	\N	f	["test.ticked.v1"]	{}	{"declared":{"rate":null,"rate_per_tenant":null,"rate_group":null,"concurrency":null,"concurrency_per_tenant":null,"fair":false},"rate":null,"rate_per_tenant":null,"paused_tenants":[],"outage":null,"own_key":null,"is_saga":false,"erased_at":0}
7	booking	\N	fifo	f	f	["test.ticked.v1"]	f	0	\N	\N	[]	[]	{"test.ticked.v1":{"surely":7,"possibly":7}}	\N	f	["test.ticked.v1"]	{}	{"declared":{"rate":null,"rate_per_tenant":null,"rate_group":null,"concurrency":null,"concurrency_per_tenant":null,"fair":false},"rate":null,"rate_per_tenant":null,"paused_tenants":[],"outage":null,"own_key":null,"is_saga":false,"erased_at":0}
1	sample.tab	\N	keyed	f	t	["eventbus.saga.sample.tab.early.v1","eventbus.saga.sample.tab.timer.bill.v1","eventbus.saga.sample.tab.timer.start-within.v1","sample.charged.v1","sample.opened.v1"]	f	0	\N	\N	[]	[]	{"eventbus.saga.sample.tab.early.v1":{"surely":0,"possibly":0},"eventbus.saga.sample.tab.timer.bill.v1":{"surely":0,"possibly":0},"eventbus.saga.sample.tab.timer.start-within.v1":{"surely":0,"possibly":0},"sample.charged.v1":{"surely":0,"possibly":0},"sample.opened.v1":{"surely":0,"possibly":0}}	\N	f	["eventbus.saga.sample.tab.early.v1","eventbus.saga.sample.tab.timer.bill.v1","eventbus.saga.sample.tab.timer.start-within.v1","sample.charged.v1","sample.opened.v1"]	{}	{"declared":{"rate":null,"rate_per_tenant":null,"rate_group":null,"concurrency":null,"concurrency_per_tenant":null,"fair":false},"rate":null,"rate_per_tenant":null,"paused_tenants":[],"outage":null,"own_key":null,"is_saga":true,"erased_at":1798605694339916}
2	sample.limited	\N	keyed	f	t	["sample.noted.v1"]	f	1	\N	\N	[]	[]	{"sample.noted.v1":{"surely":0,"possibly":0}}	\N	f	["sample.noted.v1"]	{}	{"declared":{"rate":"1000/s","rate_per_tenant":null,"rate_group":null,"concurrency":null,"concurrency_per_tenant":2,"fair":false},"rate":"500/s","rate_per_tenant":null,"paused_tenants":["paused"],"outage":null,"own_key":null,"is_saga":false,"erased_at":1798605694339916}
\.


--
-- Data for Name: delayed; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.delayed (turn, due_at, occurred_at, depth, id, name, key, tenant, correlation_id, causation_id, traceparent, tracestate, payload, key_scope, key_holder, headers, debounce_scope, debounce_until) FROM stdin;
1	2526-08-31 04:41:34.104753+00	2026-12-30 04:41:34.097056+00	0	01a2c540-e491-76de-8759-63b003a5f0bf	sample.noted.v1	4	\N	\N	\N	\N	\N	{"n":4}	\N	01a2c540-e491-76de-8759-63b003a5f0bf	{"actor":"Zoë \\"7\\""}	f89d53135c8b03baca7b7cc56e686caec59a6f6a61f805060c2d3eaa5934c0c9	3026-05-02 04:41:34.104753+00
2	2526-08-31 04:41:34.121404+00	2526-08-31 04:41:34.100875+00	0	01a2c540-e49c-718e-866d-a0e031c59644	eventbus.saga.sample.tab.timer.bill.v1	1	acme	01a2c540-e449-765c-beea-17fc3621f6a6	01a2c540-e449-765c-beea-17fc3621f6a6	\N	\N	{}	\N	01a2c540-e49c-718e-866d-a0e031c59644	\N	\N	\N
3	2526-09-30 04:41:34.154726+00	2026-12-30 04:41:34.064643+00	0	01a2c540-e4c3-7697-97d9-525b33dec882	eventbus.saga.sample.tab.early.v1	2	\N	01a2c540-e470-7403-93dd-c78e7b9f1acd	\N	\N	\N	{"id":"01a2c540-e470-7403-93dd-c78e7b9f1acd","name":"sample.charged.v1","payload":"{\\"tab\\":2,\\"cents\\":400}","until":17566605694145048}	\N	01a2c540-e4c3-7697-97d9-525b33dec882	\N	\N	\N
4	2526-08-31 04:41:34.157039+00	2526-08-31 04:41:34.145048+00	0	01a2c540-e4c3-7697-97d9-525c1cd98465	eventbus.saga.sample.tab.timer.start-within.v1	2	\N	01a2c540-e470-7403-93dd-c78e7b9f1acd	01a2c540-e470-7403-93dd-c78e7b9f1acd	\N	\N	{}	\N	01a2c540-e4c3-7697-97d9-525c1cd98465	\N	\N	\N
5	1970-01-01 00:00:00+00	2026-12-30 04:41:34.859102+00	0	01a2c540-e78b-76b0-9207-e79e5112f361	test.ticked.v1	schlüssel "7"	\N	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":7}	\N	01a2c540-e78b-76b0-9207-e79e5112f361	\N	\N	\N
6	2526-08-31 04:41:34.865811+00	2026-12-30 04:41:34.863429+00	0	01a2c540-e78f-718c-af3f-2e9953624ba5	test.ticked.v1	schlüssel "7"	acme	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":8}	a1390abc6dab71e868da91321d669cf88ffe85c92c3636f69bccbfc83ddf5baf	01a2c540-e78f-718c-af3f-2e9953624ba5	\N	\N	\N
\.


--
-- Data for Name: delivery; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.delivery (consumer, lane, strand, "position", due_at, published_at, occurred_at, depth, attempts, running, interrupted, dead, reference, cause, last_error, errors, source, flaw, id, name, key, tenant, correlation_id, causation_id, traceparent, tracestate, payload, unreadable, resubmitted, headers, snoozed, resubmitted_at) FROM stdin;
2	43	7335560060985733464	5	\N	2026-12-30 04:41:34.075162+00	2026-12-30 04:41:34.074237+00	0	1	f	f	t	01a2c540e491775fb65d2a7850e2e1e7	refused	refused	[{"attempt":1,"error":"refused","at_micros":1798605694097034}]	\N	\N	01a2c540-e47a-7159-816a-d4167e691879	sample.noted.v1	1	\N	\N	\N	\N	\N	{"n":1}	f	f	{"actor":"Zoë \\"7\\""}	f	\N
2	45	-318164364674882796	6	2026-12-30 04:41:34.128549+00	2026-12-30 04:41:34.080742+00	2026-12-30 04:41:34.077181+00	0	0	f	f	f	\N	\N	\N	[]	\N	\N	01a2c540-e47d-75b5-82ef-76584607b96a	sample.noted.v1	2	paused	\N	\N	\N	\N	{"n":2}	f	f	{"actor":"Zoë \\"7\\""}	f	\N
4	88	6618242337503405348	9	2526-08-31 04:41:34.675446+00	2026-12-30 04:41:34.587383+00	2023-11-14 22:13:20.123456+00	0	1	f	f	f	\N	\N	event 2 fails at attempt 1	[{"attempt":1,"error":"event 2 fails at attempt 1","at_micros":1798605694657589}]	\N	\N	01a2c540-e675-72d5-a4f2-ac707d104e8f	test.ticked.v1	schlüssel "7"	acme	request	cause	\N	\N	{"key":"schlüssel \\"7\\"","n":2}	f	f	\N	f	\N
4	88	6618242337503405348	10	\N	2026-12-30 04:41:34.590237+00	2026-12-30 04:41:34.588239+00	0	0	f	f	f	\N	\N	\N	[]	\N	\N	01a2c540-e67c-777a-b15e-adc47e351a20	test.ticked.v1	schlüssel "7"	\N	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":3}	f	f	\N	f	\N
3	65	0	9	2526-08-31 04:41:34.684069+00	2026-12-30 04:41:34.587383+00	2023-11-14 22:13:20.123456+00	0	1	f	f	f	\N	\N	event 2 fails at attempt 1	[{"attempt":1,"error":"event 2 fails at attempt 1","at_micros":1798605694677367}]	\N	\N	01a2c540-e675-72d5-a4f2-ac707d104e8f	test.ticked.v1	schlüssel "7"	acme	request	cause	\N	\N	{"key":"schlüssel \\"7\\"","n":2}	f	f	\N	f	\N
6	153	9	9	\N	2026-12-30 04:41:34.587383+00	2023-11-14 22:13:20.123456+00	0	1	f	f	t	01a2c540e6d971bfa00c8b90b6bf8a5f	event # fails at attempt #	event 2 fails at attempt 1	[{"attempt":1,"error":"event 2 fails at attempt 1","at_micros":1798605694681225}]	\N	\N	01a2c540-e675-72d5-a4f2-ac707d104e8f	test.ticked.v1	schlüssel "7"	acme	request	cause	\N	\N	{"key":"schlüssel \\"7\\"","n":2}	f	f	\N	f	\N
5	120	6618242337503405348	9	\N	2026-12-30 04:41:34.587383+00	2023-11-14 22:13:20.123456+00	0	1	f	f	t	01a2c540e6d477508bda4b113d46838b	event # fails at attempt #	event 2 fails at attempt 1	[{"attempt":1,"error":"event 2 fails at attempt 1","at_micros":1798605694676288}]	\N	\N	01a2c540-e675-72d5-a4f2-ac707d104e8f	test.ticked.v1	schlüssel "7"	acme	request	cause	\N	\N	{"key":"schlüssel \\"7\\"","n":2}	f	f	\N	f	\N
5	120	6618242337503405348	10	2026-12-30 04:41:34.701894+00	2026-12-30 04:41:34.590237+00	2026-12-30 04:41:34.588239+00	0	0	f	f	f	\N	\N	\N	[]	\N	\N	01a2c540-e67c-777a-b15e-adc47e351a20	test.ticked.v1	schlüssel "7"	\N	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":3}	f	f	\N	f	\N
7	162	0	9	2526-08-31 04:41:34.725115+00	2026-12-30 04:41:34.587383+00	2023-11-14 22:13:20.123456+00	0	1	f	f	f	\N	\N	event 2 fails at attempt 1	[{"attempt":1,"error":"event 2 fails at attempt 1","at_micros":1798605694712422}]	\N	\N	01a2c540-e675-72d5-a4f2-ac707d104e8f	test.ticked.v1	schlüssel "7"	acme	request	cause	\N	\N	{"key":"schlüssel \\"7\\"","n":2}	f	f	\N	f	\N
\.


--
-- Data for Name: erased; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.erased (identity, erased_at) FROM stdin;
328acaeb96754197ff155c72eab45d80	2026-12-30 04:41:34.199577+00
\.


--
-- Data for Name: forwarded; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.forwarded (id, topic, number, partitions, first_offset, last_offset, first_position, last_position, digest, places, written_at) FROM stdin;
\.


--
-- Data for Name: idempotency_key; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.idempotency_key (scope, first_id, events, expires_at, cancelled) FROM stdin;
a1390abc6dab71e868da91321d669cf88ffe85c92c3636f69bccbfc83ddf5baf	01a2c540-e78f-718c-af3f-2e9953624ba5	1	2526-08-31 04:41:34.865811+00	0
\.


--
-- Data for Name: lane; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.lane (id, consumer, number, private_to, topic, base, kafka_floor, cursor, suspect_through, holder, token, claimed_under, began_at, bad_headers) FROM stdin;
1	1	0	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
2	1	1	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
3	1	2	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
4	1	3	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
5	1	4	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
6	1	5	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
7	1	6	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
8	1	7	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
9	1	8	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
10	1	9	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
11	1	10	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
12	1	11	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
13	1	12	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
14	1	13	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
15	1	14	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
16	1	15	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
17	1	16	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
18	1	17	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
33	2	0	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
34	2	1	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
35	2	2	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
36	2	3	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
37	2	4	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
38	2	5	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
39	2	6	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
40	2	7	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
41	2	8	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
42	2	9	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
43	2	10	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
44	2	11	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
45	2	12	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
46	2	13	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
47	2	14	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
48	2	15	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
49	2	16	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
50	2	17	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
51	2	18	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
52	2	19	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
53	2	20	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
54	2	21	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
55	2	22	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
56	2	23	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
57	2	24	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
58	2	25	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
59	2	26	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
60	2	27	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
61	2	28	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
62	2	29	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
63	2	30	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
64	2	31	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
19	1	18	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
20	1	19	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
21	1	20	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
22	1	21	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
23	1	22	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
24	1	23	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
25	1	24	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
26	1	25	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
27	1	26	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
28	1	27	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
29	1	28	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
30	1	29	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
31	1	30	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
32	1	31	\N	\N	0	\N	7	0	\N	6	1798601601.968397:222287	\N	[]
65	3	0	\N	\N	0	\N	9	0	\N	2	1798601601.968397:222287	\N	[]
66	4	0	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
67	4	1	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
68	4	2	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
69	4	3	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
70	4	4	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
71	4	5	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
72	4	6	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
73	4	7	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
74	4	8	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
75	4	9	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
76	4	10	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
77	4	11	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
78	4	12	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
79	4	13	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
80	4	14	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
81	4	15	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
82	4	16	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
83	4	17	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
84	4	18	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
98	5	0	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
99	5	1	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
85	4	19	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
86	4	20	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
87	4	21	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
88	4	22	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
89	4	23	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
90	4	24	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
91	4	25	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
92	4	26	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
93	4	27	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
94	4	28	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
95	4	29	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
96	4	30	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
97	4	31	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
100	5	2	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
101	5	3	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
102	5	4	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
103	5	5	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
104	5	6	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
105	5	7	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
106	5	8	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
107	5	9	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
108	5	10	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
109	5	11	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
110	5	12	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
130	6	0	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
131	6	1	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
132	6	2	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
133	6	3	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
134	6	4	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
135	6	5	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
136	6	6	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
137	6	7	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
138	6	8	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
139	6	9	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
140	6	10	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
141	6	11	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
142	6	12	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
143	6	13	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
144	6	14	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
145	6	15	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
146	6	16	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
147	6	17	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
148	6	18	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
149	6	19	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
125	5	27	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
126	5	28	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
127	5	29	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
128	5	30	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
129	5	31	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
111	5	13	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
112	5	14	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
113	5	15	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
114	5	16	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
115	5	17	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
116	5	18	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
117	5	19	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
118	5	20	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
119	5	21	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
120	5	22	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
121	5	23	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
122	5	24	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
123	5	25	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
124	5	26	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
150	6	20	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
151	6	21	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
152	6	22	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
153	6	23	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
154	6	24	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
155	6	25	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
156	6	26	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
157	6	27	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
158	6	28	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
159	6	29	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
160	6	30	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
161	6	31	\N	\N	0	\N	11	0	\N	2	1798601601.968397:222287	\N	[]
162	7	0	\N	\N	0	\N	9	0	\N	2	1798601601.968397:222287	\N	[]
\.


--
-- Data for Name: lapsed_lane; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.lapsed_lane (id, consumer, number, private_to, topic, base, kafka_floor, cursor, token, lapsed_at) FROM stdin;
\.


--
-- Data for Name: ledger; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.ledger (turn, n) FROM stdin;
1	1
\.


--
-- Data for Name: log; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.log ("position", published_at, occurred_at, depth, id, name, key, tenant, correlation_id, causation_id, traceparent, tracestate, payload, headers) FROM stdin;
1	2026-12-30 04:41:33.951817+00	2026-12-30 04:41:31.979329+00	0	01a2c540-e3fd-70d2-aec6-778f65ace51b	sample.noted.v1	29	\N	\N	\N	\N	\N	{"n":29}	\N
2	2026-12-30 04:41:34.039389+00	2026-12-30 04:41:34.02559+00	0	01a2c540-e449-765c-beea-17fc3621f6a6	sample.opened.v1	1	acme	\N	\N	\N	\N	{"tab":1}	\N
3	2026-12-30 04:41:34.059155+00	2026-12-30 04:41:34.041609+00	0	01a2c540-e459-733a-a395-6e0e3326cdac	sample.charged.v1	1	acme	\N	\N	\N	\N	{"tab":1,"cents":300}	\N
4	2026-12-30 04:41:34.070758+00	2026-12-30 04:41:34.064643+00	0	01a2c540-e470-7403-93dd-c78e7b9f1acd	sample.charged.v1	2	\N	\N	\N	\N	\N	{"tab":2,"cents":400}	\N
5	2026-12-30 04:41:34.075162+00	2026-12-30 04:41:34.074237+00	0	01a2c540-e47a-7159-816a-d4167e691879	sample.noted.v1	1	\N	\N	\N	\N	\N	{"n":1}	{"actor":"Zoë \\"7\\""}
6	2026-12-30 04:41:34.080742+00	2026-12-30 04:41:34.077181+00	0	01a2c540-e47d-75b5-82ef-76584607b96a	sample.noted.v1	2	paused	\N	\N	\N	\N	{"n":2}	{"actor":"Zoë \\"7\\""}
7	2026-12-30 04:41:34.089923+00	2026-12-30 04:41:34.089923+00	0	01a2c540-e482-70a5-8a90-91b200b0eea6	eventbus.erased.v1	\N	\N	\N	\N	\N	\N	null	\N
8	2026-12-30 04:41:34.577962+00	2026-12-30 04:41:34.575432+00	0	01a2c540-e66f-74fd-b401-45e57ac2ca27	test.ticked.v1	1	\N	\N	\N	\N	\N	{"key":"1","n":1}	\N
9	2026-12-30 04:41:34.587383+00	2023-11-14 22:13:20.123456+00	0	01a2c540-e675-72d5-a4f2-ac707d104e8f	test.ticked.v1	schlüssel "7"	acme	request	cause	\N	\N	{"key":"schlüssel \\"7\\"","n":2}	\N
10	2026-12-30 04:41:34.590237+00	2026-12-30 04:41:34.588239+00	0	01a2c540-e67c-777a-b15e-adc47e351a20	test.ticked.v1	schlüssel "7"	\N	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":3}	\N
11	2026-12-30 04:41:34.590237+00	2026-12-30 04:41:34.588239+00	0	01a2c540-e67c-777a-b15e-adc47e351a21	test.ticked.v1	4	\N	\N	\N	\N	\N	{"key":"4","n":4}	\N
\.


--
-- Data for Name: member; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.member (consumer, node, takes, ignores, known_takes, ordering, renamed_from, slow_calls, missed_events) FROM stdin;
\.


--
-- Data for Name: meta; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.meta (singleton, format, oldest_compatible_format, revision, pruned_through, identity, forwarded_after) FROM stdin;
t	2	1	34	0	98697665-a019-4f03-839e-467e1f020d79	\N
\.


--
-- Data for Name: node; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.node (id, expires_at, leaving) FROM stdin;
\.


--
-- Data for Name: outbox; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.outbox (turn, xid, published_at, occurred_at, depth, id, name, key, tenant, correlation_id, causation_id, traceparent, tracestate, payload, headers) FROM stdin;
12	40152	2026-12-30 04:41:34.857028+00	2026-12-30 04:41:34.855091+00	0	01a2c540-e787-7300-a788-ba8f0d479cca	test.ticked.v1	schlüssel "7"	\N	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":5}	\N
13	40152	2026-12-30 04:41:34.857028+00	2026-12-30 04:41:34.855091+00	0	01a2c540-e787-7300-a788-ba8f0d479ccb	test.ticked.v1	schlüssel "7"	\N	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":6}	\N
14	40156	2026-12-30 04:41:34.871902+00	2026-12-30 04:41:34.870521+00	0	01a2c540-e796-7667-ac33-00047d9ac6e1	sample.noted.v1	5	\N	\N	\N	\N	\N	{"n":5}	{"actor":"Zoë \\"7\\""}
\.


--
-- Data for Name: permit; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.permit (scope, tenant, node, held, wanted, at, interval_nanos) FROM stdin;
rate 2			0	0	2026-12-30 04:41:34.096323+00	2000000
\.


--
-- Data for Name: presence; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.presence (node, expires_at, retention_micros, publishes, lapsed, problems, retention_by_name) FROM stdin;
\.


--
-- Data for Name: receipt; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.receipt (identity, lane, "position", expires_at, digest) FROM stdin;
\.


--
-- Data for Name: retention; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.retention (singleton, micros, pruned_through, pruned_until, by_name) FROM stdin;
t	15768000000000000	0	\N	{"default":{"secs":15768000000,"nanos":0},"by_name":{},"swept":[],"gone":{}}
\.


--
-- Data for Name: saga_instance; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.saga_instance (consumer, ignored, started_at, updated_at, expires_at, key_hash, scope, key, tenant, correlation_id, phase, state, timers, early, history) FROM stdin;
1	0	2026-12-30 04:41:34.100875+00	2026-12-30 04:41:34.133068+00	\N	6b86b273ff34fce19d6b804eff5a3f57	822b33ad87c148a0a20a5ba7cd5ebcaa	1	acme	01a2c540-e449-765c-beea-17fc3621f6a6	open	{"cents":300}	[["bill",17566605694100875,"01a2c540-e49c-718e-866d-a0e031c59644"]]	[]	[[1798605694100875,"sample.opened.v1","01a2c540-e449-765c-beea-17fc3621f6a6","started"],[1798605694133068,"sample.charged.v1","01a2c540-e459-733a-a395-6e0e3326cdac","handled"]]
1	0	2026-12-30 04:41:34.145048+00	2026-12-30 04:41:34.145048+00	2526-09-30 04:41:34.145048+00	d4735e3a265e16eee03f59718b9b5d03		2	\N	01a2c540-e470-7403-93dd-c78e7b9f1acd	waiting	\N	[["start-within",17566605694145048,"01a2c540-e4c3-7697-97d9-525c1cd98465"]]	["01a2c540-e4c3-7697-97d9-525b33dec882"]	[[1798605694145048,"sample.charged.v1","01a2c540-e470-7403-93dd-c78e7b9f1acd","kept"]]
\.


--
-- Data for Name: saga_route; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.saga_route (consumer, "position", strand) FROM stdin;
1	2	7335560060985733464
1	3	7335560060985733464
1	4	-318164364674882796
\.


--
-- Data for Name: schedule; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.schedule (id, state) FROM stdin;
sample.leap-day	{"error":null,"event":"sample.noted.v1","last":1798605691979329,"next":1835391600000000,"paused":true,"requested":null,"through":1798605691934054,"when":"0 0 29 2 * Europe/Berlin"}
\.


--
-- Data for Name: skipped; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.skipped (consumer, topic, reason, records) FROM stdin;
\.


--
-- Data for Name: unforwarded; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.unforwarded (name, after_position, through_position) FROM stdin;
\.


--
-- Data for Name: unreadable; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.unreadable (consumer, name_hash, name, since) FROM stdin;
\.


--
-- Data for Name: watermark; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.watermark (topic, number, end_offset, history, verified_through, arrivals, gone) FROM stdin;
\.


--
-- Name: consumer_key_seq; Type: SEQUENCE SET; Schema: eventbus; Owner: -
--

SELECT pg_catalog.setval('eventbus.consumer_key_seq', 7, true);


--
-- Name: delayed_turn_seq; Type: SEQUENCE SET; Schema: eventbus; Owner: -
--

SELECT pg_catalog.setval('eventbus.delayed_turn_seq', 6, true);


--
-- Name: forwarded_id_seq; Type: SEQUENCE SET; Schema: eventbus; Owner: -
--

SELECT pg_catalog.setval('eventbus.forwarded_id_seq', 1, false);


--
-- Name: lane_id_seq; Type: SEQUENCE SET; Schema: eventbus; Owner: -
--

SELECT pg_catalog.setval('eventbus.lane_id_seq', 162, true);


--
-- Name: ledger_turn_seq; Type: SEQUENCE SET; Schema: eventbus; Owner: -
--

SELECT pg_catalog.setval('eventbus.ledger_turn_seq', 2, true);


--
-- Name: outbox_turn_seq; Type: SEQUENCE SET; Schema: eventbus; Owner: -
--

SELECT pg_catalog.setval('eventbus.outbox_turn_seq', 14, true);


--
-- Name: acknowledgement acknowledgement_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.acknowledgement
    ADD CONSTRAINT acknowledgement_pkey PRIMARY KEY (lane, "position");


--
-- Name: consumer consumer_id_key; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.consumer
    ADD CONSTRAINT consumer_id_key UNIQUE (id);


--
-- Name: consumer consumer_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.consumer
    ADD CONSTRAINT consumer_pkey PRIMARY KEY (key);


--
-- Name: delayed delayed_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.delayed
    ADD CONSTRAINT delayed_pkey PRIMARY KEY (id);


--
-- Name: delivery delivery_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.delivery
    ADD CONSTRAINT delivery_pkey PRIMARY KEY (lane, "position");


--
-- Name: erased erased_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.erased
    ADD CONSTRAINT erased_pkey PRIMARY KEY (identity);


--
-- Name: forwarded forwarded_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.forwarded
    ADD CONSTRAINT forwarded_pkey PRIMARY KEY (id);


--
-- Name: idempotency_key idempotency_key_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.idempotency_key
    ADD CONSTRAINT idempotency_key_pkey PRIMARY KEY (scope);


--
-- Name: lane lane_id_token_key; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.lane
    ADD CONSTRAINT lane_id_token_key UNIQUE (id, token);


--
-- Name: lane lane_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.lane
    ADD CONSTRAINT lane_pkey PRIMARY KEY (id);


--
-- Name: lapsed_lane lapsed_lane_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.lapsed_lane
    ADD CONSTRAINT lapsed_lane_pkey PRIMARY KEY (id);


--
-- Name: ledger ledger_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (turn);


--
-- Name: log log_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.log
    ADD CONSTRAINT log_pkey PRIMARY KEY ("position");


--
-- Name: member member_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.member
    ADD CONSTRAINT member_pkey PRIMARY KEY (consumer, node);


--
-- Name: meta meta_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (singleton);


--
-- Name: node node_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.node
    ADD CONSTRAINT node_pkey PRIMARY KEY (id);


--
-- Name: outbox outbox_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (turn);


--
-- Name: permit permit_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.permit
    ADD CONSTRAINT permit_pkey PRIMARY KEY (scope, tenant, node);


--
-- Name: presence presence_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.presence
    ADD CONSTRAINT presence_pkey PRIMARY KEY (node);


--
-- Name: receipt receipt_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.receipt
    ADD CONSTRAINT receipt_pkey PRIMARY KEY (identity);


--
-- Name: retention retention_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.retention
    ADD CONSTRAINT retention_pkey PRIMARY KEY (singleton);


--
-- Name: saga_instance saga_instance_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.saga_instance
    ADD CONSTRAINT saga_instance_pkey PRIMARY KEY (consumer, key_hash, scope);


--
-- Name: saga_route saga_route_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.saga_route
    ADD CONSTRAINT saga_route_pkey PRIMARY KEY (consumer, "position");


--
-- Name: schedule schedule_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.schedule
    ADD CONSTRAINT schedule_pkey PRIMARY KEY (id);


--
-- Name: skipped skipped_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.skipped
    ADD CONSTRAINT skipped_pkey PRIMARY KEY (consumer, topic, reason);


--
-- Name: unforwarded unforwarded_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.unforwarded
    ADD CONSTRAINT unforwarded_pkey PRIMARY KEY (name);


--
-- Name: unreadable unreadable_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.unreadable
    ADD CONSTRAINT unreadable_pkey PRIMARY KEY (consumer, name_hash);


--
-- Name: watermark watermark_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.watermark
    ADD CONSTRAINT watermark_pkey PRIMARY KEY (topic, number);


--
-- Name: dead_by_age; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX dead_by_age ON eventbus.delivery USING btree (published_at, "position", lane) WHERE dead;


--
-- Name: dead_by_cause; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX dead_by_cause ON eventbus.delivery USING btree (consumer, cause, published_at, "position", lane) WHERE dead;


--
-- Name: dead_by_consumer; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX dead_by_consumer ON eventbus.delivery USING btree (consumer, lane) WHERE dead;


--
-- Name: dead_by_reference; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE UNIQUE INDEX dead_by_reference ON eventbus.delivery USING btree (reference) WHERE (reference IS NOT NULL);


--
-- Name: delayed_by_debounce; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE UNIQUE INDEX delayed_by_debounce ON eventbus.delayed USING btree (debounce_scope) WHERE (debounce_scope IS NOT NULL);


--
-- Name: delayed_by_due; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX delayed_by_due ON eventbus.delayed USING btree (due_at, turn);


--
-- Name: delivery_by_due; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX delivery_by_due ON eventbus.delivery USING btree (consumer, due_at, "position") WHERE (due_at IS NOT NULL);


--
-- Name: delivery_by_event; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX delivery_by_event ON eventbus.delivery USING btree (substr(id, 1, 200));


--
-- Name: delivery_by_strand; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX delivery_by_strand ON eventbus.delivery USING btree (((lane + 0)), strand, dead, "position");


--
-- Name: delivery_by_tenant; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX delivery_by_tenant ON eventbus.delivery USING btree (consumer, COALESCE(substr(tenant, 1, 200), ''::text), due_at, "position") WHERE (due_at IS NOT NULL);


--
-- Name: delivery_running; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX delivery_running ON eventbus.delivery USING btree (lane) WHERE running;


--
-- Name: erased_by_age; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX erased_by_age ON eventbus.erased USING btree (erased_at);


--
-- Name: forwarded_by_offset; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX forwarded_by_offset ON eventbus.forwarded USING btree (topic, number, last_offset);


--
-- Name: forwarded_by_position; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX forwarded_by_position ON eventbus.forwarded USING btree (first_position);


--
-- Name: forwarded_in_order; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX forwarded_in_order ON eventbus.forwarded USING btree (topic, number, id);


--
-- Name: idempotency_key_by_expiry; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX idempotency_key_by_expiry ON eventbus.idempotency_key USING btree (expires_at);


--
-- Name: lane_by_consumer; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX lane_by_consumer ON eventbus.lane USING btree (consumer);


--
-- Name: log_by_correlation; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX log_by_correlation ON eventbus.log USING btree (substr(correlation_id, 1, 200), "position") WHERE (correlation_id IS NOT NULL);


--
-- Name: outbox_by_xid; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX outbox_by_xid ON eventbus.outbox USING btree (xid);


--
-- Name: receipt_by_expiry; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX receipt_by_expiry ON eventbus.receipt USING btree (expires_at);


--
-- Name: saga_instance_by_age; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX saga_instance_by_age ON eventbus.saga_instance USING btree (consumer, phase, started_at);


--
-- Name: saga_instance_by_expiry; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX saga_instance_by_expiry ON eventbus.saga_instance USING btree (expires_at) WHERE (expires_at IS NOT NULL);


--
-- Name: saga_instance_ignoring; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX saga_instance_ignoring ON eventbus.saga_instance USING btree (consumer) WHERE (ignored > 0);


--
-- Name: delivery copy_headers; Type: TRIGGER; Schema: eventbus; Owner: -
--

CREATE TRIGGER copy_headers BEFORE INSERT ON eventbus.delivery FOR EACH ROW WHEN ((new.headers = ''::text)) EXECUTE FUNCTION eventbus.copy_headers();


--
-- Name: member drop_seek; Type: TRIGGER; Schema: eventbus; Owner: -
--

CREATE TRIGGER drop_seek AFTER INSERT ON eventbus.member FOR EACH ROW WHEN ((new.ordering IS NULL)) EXECUTE FUNCTION eventbus.drop_seek();


--
-- Name: consumer keep_takes; Type: TRIGGER; Schema: eventbus; Owner: -
--

CREATE TRIGGER keep_takes BEFORE UPDATE OF takes ON eventbus.consumer FOR EACH ROW WHEN ((new.takes <> new.known_takes)) EXECUTE FUNCTION eventbus.keep_takes();


--
-- PostgreSQL database dump complete
--

