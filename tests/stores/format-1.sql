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
    payload text NOT NULL
)
WITH (vacuum_truncate='false', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000');


--
-- Name: incarnation(); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.incarnation() RETURNS text
    LANGUAGE sql STABLE
    RETURN ((EXTRACT(epoch FROM pg_postmaster_start_time()) || ':'::text) || (pg_typeof(NULL::eventbus.outbox))::oid);


--
-- Name: publish(text, text, text, text, text, text, timestamp with time zone, timestamp with time zone, text, interval, text, text); Type: FUNCTION; Schema: eventbus; Owner: -
--

CREATE FUNCTION eventbus.publish(name text, payload text, key text DEFAULT NULL::text, tenant text DEFAULT NULL::text, correlation_id text DEFAULT NULL::text, causation_id text DEFAULT NULL::text, occurred_at timestamp with time zone DEFAULT NULL::timestamp with time zone, due_at timestamp with time zone DEFAULT NULL::timestamp with time zone, idempotency_key text DEFAULT NULL::text, idempotency_window interval DEFAULT '24:00:00'::interval, traceparent text DEFAULT NULL::text, tracestate text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql
    AS $_$
declare
    -- A version 4 UUID becomes version 7: the time in front, and two more bits of version.
    event_id text := encode(set_bit(set_bit(overlay(
        uuid_send(gen_random_uuid())
        placing substring(int8send((extract(epoch from clock_timestamp()) * 1000)::bigint) from 3)
        from 1 for 6
    ), 52, 1), 53, 1), 'hex')::uuid;
    holder_id text;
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

    select first_id into holder_id from "eventbus".claim_key(
        encode(sha256(convert_to(
            name || E'\n' || coalesce(octet_length(tenant) || ':' || tenant, '') || E'\n' || idempotency_key,
            'UTF8')), 'hex'),
        event_id, 1, idempotency_window);
    if holder_id is null then
        raise serialization_failure using message = 'a concurrent transaction has this idempotency key';
    elsif holder_id <> event_id then
        return holder_id;
    end if;

    occurred_at := coalesce(occurred_at, statement_timestamp());
    if due_at is null then
        insert into "eventbus".outbox (id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload)
        values (event_id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, 0, payload);
    else
        insert into "eventbus".delayed (due_at, id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload)
        values (due_at, event_id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, 0, payload);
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
    payload text NOT NULL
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
    chunk_bytes constant bigint := 32 * 1024 * 1024;
    -- Its row type's, since a cast to regclass cannot read the escapes in the schema's name.
    outbox_id constant oid := pg_typeof(null::"eventbus".outbox);
    news_events constant int := 16;
    news_bytes constant int := 6 * 1024;
    released bigint := 0;
    wanted int := chunk;
    places tid[];
    turns bigint[];
    bytes bigint;
    deleted bigint;
begin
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
        with due as (
            delete from "eventbus".delayed where ctid = any (array(
                select ctid from "eventbus".delayed where due_at <= statement_timestamp()
                order by due_at, turn limit chunk
                for update skip locked
            ))
            returning *
        )
        insert into "eventbus".outbox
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
            select ctid as place, turn, octet_length(payload) as size from "eventbus".outbox
            where xid >= pg_snapshot_xmax(hint_snapshot)
                and xid < pg_snapshot_xmax(pg_current_snapshot()) and turn + 0 <= hint_turn
            union all
            select ctid, turn, octet_length(payload) from "eventbus".outbox
            where xid = any (array(select pg_snapshot_xip(hint_snapshot))) and turn + 0 <= hint_turn
            union all
            (select ctid, turn, octet_length(payload) from "eventbus".outbox
             where turn > hint_turn order by turn limit wanted)
            order by turn limit wanted
        ) as waiting;
        exit when bytes <= chunk_bytes or cardinality(turns) = 1;
        wanted := cardinality(turns) / 2;
    end loop;
    last_turn := greatest(turns[cardinality(turns)], case when not behind then hint_turn end);
    behind := behind or released = chunk;

    -- Not `max` or `min`: planned while its table is empty, that reads the whole index.
    select coalesce((select position from "eventbus".log order by position desc limit 1), pruned_through),
        meta.revision,
        (select extract(epoch from due_at - clock_timestamp()) * 1000000 from "eventbus".delayed
         order by due_at limit 1),
        exists (select from "eventbus".node where expires_at < statement_timestamp())
    into head, revision, next_delayed_micros, nodes_expired
    from "eventbus".meta;

    if places is not null then
        -- `width_bucket` finds a turn's rank by bisection, so that no payload is sorted. Without
        -- the subquery, it would copy the array for each row.
        insert into "eventbus".log (position, published_at,
            id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload)
        select head + width_bucket(turn, (select turns)), published_at,
            id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload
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
    kafka_seek text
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
    payload text NOT NULL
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
    payload text NOT NULL
)
WITH (vacuum_truncate='false');


--
-- Name: idempotency_key; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.idempotency_key (
    scope text NOT NULL COLLATE pg_catalog."C",
    first_id text NOT NULL,
    events bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL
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
    claimed_under text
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
-- Name: member; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.member (
    consumer bigint NOT NULL,
    node text NOT NULL,
    takes text NOT NULL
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
-- Name: receipt; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.receipt (
    identity text NOT NULL COLLATE pg_catalog."C",
    lane bigint NOT NULL,
    "position" bigint NOT NULL,
    expires_at timestamp with time zone NOT NULL
)
WITH (vacuum_truncate='false');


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
    COALESCE((head."position" > ( SELECT min(parked."position") AS min
           FROM eventbus.delivery parked
          WHERE (((parked.lane + 0) = head.lane) AND (parked.strand = head.strand) AND (parked.dead = true)))), false) AS behind_dead_letter
   FROM eventbus.delivery head
  WHERE ((head.due_at IS NOT NULL) AND (head."position" = ( SELECT min(live."position") AS min
           FROM eventbus.delivery live
          WHERE (((live.lane + 0) = head.lane) AND (live.strand = head.strand) AND (live.dead = false)))));


--
-- Name: watermark; Type: TABLE; Schema: eventbus; Owner: -
--

CREATE TABLE eventbus.watermark (
    topic text NOT NULL,
    number bigint NOT NULL,
    end_offset bigint NOT NULL
)
WITH (fillfactor='50');


--
-- Name: ledger; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.ledger (
    turn bigint NOT NULL,
    n bigint
);


--
-- Name: ledger_turn_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.ledger_turn_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: ledger_turn_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.ledger_turn_seq OWNED BY public.ledger.turn;


--
-- Name: ledger turn; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.ledger ALTER COLUMN turn SET DEFAULT nextval('public.ledger_turn_seq'::regclass);


--
-- Data for Name: acknowledgement; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.acknowledgement (lane, "position") FROM stdin;
\.


--
-- Data for Name: consumer; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.consumer (key, id, formerly, ordering, broadcast, holds, takes, paused, rows_revision, kafka_floor, kafka_seek) FROM stdin;
1	fifo	\N	fifo	f	f	["test.ticked.v1"]	f	0	\N	\N
2	keyed	\N	keyed	f	f	["test.ticked.v1"]	f	0	\N	\N
3	held	\N	keyed	f	t	["test.ticked.v1"]	f	0	\N	\N
4	unordered	\N	unordered	f	f	["test.ticked.v1"]	f	0	\N	\N
5	booking	\N	fifo	f	f	["test.ticked.v1"]	f	0	\N	\N
\.


--
-- Data for Name: delayed; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.delayed (turn, due_at, occurred_at, depth, id, name, key, tenant, correlation_id, causation_id, traceparent, tracestate, payload) FROM stdin;
1	1970-01-01 00:00:00+00	2026-12-26 17:09:38.839517+00	0	01a2b354-5797-718b-a5c9-3e797267691d	test.ticked.v1	schlüssel "7"	\N	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":7}
2	2526-08-27 17:09:38.845714+00	2026-12-26 17:09:38.843935+00	0	01a2b354-579b-7315-b6bf-4dad46096377	test.ticked.v1	schlüssel "7"	acme	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":8}
\.


--
-- Data for Name: delivery; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.delivery (consumer, lane, strand, "position", due_at, published_at, occurred_at, depth, attempts, running, interrupted, dead, reference, cause, last_error, errors, source, flaw, id, name, key, tenant, correlation_id, causation_id, traceparent, tracestate, payload) FROM stdin;
2	24	6618242337503405348	2	2526-08-27 17:09:38.730412+00	2026-12-26 17:09:38.686738+00	2023-11-14 22:13:20.123456+00	0	1	f	f	f	\N	\N	event 2 fails at attempt 1	[{"attempt":1,"error":"event 2 fails at attempt 1","at_micros":1798304978718924}]	\N	\N	01a2b354-56f5-76c3-8ea9-444a3e2175d1	test.ticked.v1	schlüssel "7"	acme	request	cause	\N	\N	{"key":"schlüssel \\"7\\"","n":2}
4	69	2	2	\N	2026-12-26 17:09:38.686738+00	2023-11-14 22:13:20.123456+00	0	1	f	f	t	01a2b354572472d4b4832758498bfcda	event # fails at attempt #	event 2 fails at attempt 1	[{"attempt":1,"error":"event 2 fails at attempt 1","at_micros":1798304978724534}]	\N	\N	01a2b354-56f5-76c3-8ea9-444a3e2175d1	test.ticked.v1	schlüssel "7"	acme	request	cause	\N	\N	{"key":"schlüssel \\"7\\"","n":2}
3	56	6618242337503405348	2	\N	2026-12-26 17:09:38.686738+00	2023-11-14 22:13:20.123456+00	0	1	f	f	t	01a2b354572775cc88bc8d3e7cbfc2f9	event # fails at attempt #	event 2 fails at attempt 1	[{"attempt":1,"error":"event 2 fails at attempt 1","at_micros":1798304978727335}]	\N	\N	01a2b354-56f5-76c3-8ea9-444a3e2175d1	test.ticked.v1	schlüssel "7"	acme	request	cause	\N	\N	{"key":"schlüssel \\"7\\"","n":2}
1	1	0	2	2526-08-27 17:09:38.745318+00	2026-12-26 17:09:38.686738+00	2023-11-14 22:13:20.123456+00	0	1	f	f	f	\N	\N	event 2 fails at attempt 1	[{"attempt":1,"error":"event 2 fails at attempt 1","at_micros":1798304978740409}]	\N	\N	01a2b354-56f5-76c3-8ea9-444a3e2175d1	test.ticked.v1	schlüssel "7"	acme	request	cause	\N	\N	{"key":"schlüssel \\"7\\"","n":2}
2	24	6618242337503405348	3	\N	2026-12-26 17:09:38.695286+00	2026-12-26 17:09:38.691908+00	0	0	f	f	f	\N	\N	\N	[]	\N	\N	01a2b354-5703-75d0-8fc2-29971dd2a3f5	test.ticked.v1	schlüssel "7"	\N	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":3}
5	98	0	2	2526-08-27 17:09:38.764831+00	2026-12-26 17:09:38.686738+00	2023-11-14 22:13:20.123456+00	0	1	f	f	f	\N	\N	event 2 fails at attempt 1	[{"attempt":1,"error":"event 2 fails at attempt 1","at_micros":1798304978758985}]	\N	\N	01a2b354-56f5-76c3-8ea9-444a3e2175d1	test.ticked.v1	schlüssel "7"	acme	request	cause	\N	\N	{"key":"schlüssel \\"7\\"","n":2}
3	56	6618242337503405348	3	2026-12-26 17:09:38.769204+00	2026-12-26 17:09:38.695286+00	2026-12-26 17:09:38.691908+00	0	0	f	f	f	\N	\N	\N	[]	\N	\N	01a2b354-5703-75d0-8fc2-29971dd2a3f5	test.ticked.v1	schlüssel "7"	\N	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":3}
\.


--
-- Data for Name: idempotency_key; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.idempotency_key (scope, first_id, events, expires_at) FROM stdin;
a1390abc6dab71e868da91321d669cf88ffe85c92c3636f69bccbfc83ddf5baf	01a2b354-579b-7315-b6bf-4dad46096377	1	2526-08-27 17:09:38.845714+00
\.


--
-- Data for Name: lane; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.lane (id, consumer, number, private_to, topic, base, kafka_floor, cursor, suspect_through, holder, token, claimed_under) FROM stdin;
2	2	0	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
3	2	1	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
4	2	2	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
5	2	3	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
6	2	4	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
7	2	5	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
8	2	6	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
9	2	7	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
10	2	8	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
11	2	9	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
12	2	10	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
13	2	11	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
14	2	12	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
15	2	13	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
16	2	14	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
17	2	15	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
18	2	16	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
19	2	17	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
20	2	18	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
45	3	11	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
66	4	0	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
67	4	1	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
68	4	2	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
69	4	3	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
70	4	4	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
71	4	5	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
72	4	6	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
73	4	7	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
74	4	8	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
75	4	9	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
76	4	10	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
77	4	11	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
78	4	12	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
79	4	13	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
80	4	14	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
81	4	15	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
98	5	0	\N	\N	0	\N	2	0	\N	2	1798303559.348853:45180
1	1	0	\N	\N	0	\N	2	0	\N	2	1798303559.348853:45180
83	4	17	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
84	4	18	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
85	4	19	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
86	4	20	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
87	4	21	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
88	4	22	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
89	4	23	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
90	4	24	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
91	4	25	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
92	4	26	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
93	4	27	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
94	4	28	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
95	4	29	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
96	4	30	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
97	4	31	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
28	2	26	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
29	2	27	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
30	2	28	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
31	2	29	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
32	2	30	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
33	2	31	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
82	4	16	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
21	2	19	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
22	2	20	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
23	2	21	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
24	2	22	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
25	2	23	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
26	2	24	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
27	2	25	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
34	3	0	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
35	3	1	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
36	3	2	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
37	3	3	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
38	3	4	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
39	3	5	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
40	3	6	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
41	3	7	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
42	3	8	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
43	3	9	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
44	3	10	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
46	3	12	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
47	3	13	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
48	3	14	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
49	3	15	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
50	3	16	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
51	3	17	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
52	3	18	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
53	3	19	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
54	3	20	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
55	3	21	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
56	3	22	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
57	3	23	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
58	3	24	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
59	3	25	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
60	3	26	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
61	3	27	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
62	3	28	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
63	3	29	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
64	3	30	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
65	3	31	\N	\N	0	\N	4	0	\N	2	1798303559.348853:45180
\.


--
-- Data for Name: log; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.log ("position", published_at, occurred_at, depth, id, name, key, tenant, correlation_id, causation_id, traceparent, tracestate, payload) FROM stdin;
1	2026-12-26 17:09:38.673577+00	2026-12-26 17:09:38.670364+00	0	01a2b354-56ee-777d-8ed2-414349c6ba23	test.ticked.v1	1	\N	\N	\N	\N	\N	{"key":"1","n":1}
2	2026-12-26 17:09:38.686738+00	2023-11-14 22:13:20.123456+00	0	01a2b354-56f5-76c3-8ea9-444a3e2175d1	test.ticked.v1	schlüssel "7"	acme	request	cause	\N	\N	{"key":"schlüssel \\"7\\"","n":2}
3	2026-12-26 17:09:38.695286+00	2026-12-26 17:09:38.691908+00	0	01a2b354-5703-75d0-8fc2-29971dd2a3f5	test.ticked.v1	schlüssel "7"	\N	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":3}
4	2026-12-26 17:09:38.695286+00	2026-12-26 17:09:38.691908+00	0	01a2b354-5703-75d0-8fc2-29971dd2a3f6	test.ticked.v1	4	\N	\N	\N	\N	\N	{"key":"4","n":4}
\.


--
-- Data for Name: member; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.member (consumer, node, takes) FROM stdin;
\.


--
-- Data for Name: meta; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.meta (singleton, format, oldest_compatible_format, revision, pruned_through, identity, forwarded_after) FROM stdin;
t	1	1	14	0	a22472c7-49e8-4451-a19f-01e1ec94d7a6	\N
\.


--
-- Data for Name: node; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.node (id, expires_at, leaving) FROM stdin;
\.


--
-- Data for Name: outbox; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.outbox (turn, xid, published_at, occurred_at, depth, id, name, key, tenant, correlation_id, causation_id, traceparent, tracestate, payload) FROM stdin;
5	13156	2026-12-26 17:09:38.83847+00	2026-12-26 17:09:38.837078+00	0	01a2b354-5795-7470-a4d4-cf124c89579d	test.ticked.v1	schlüssel "7"	\N	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":5}
6	13156	2026-12-26 17:09:38.83847+00	2026-12-26 17:09:38.837078+00	0	01a2b354-5795-7470-a4d4-cf124c89579e	test.ticked.v1	schlüssel "7"	\N	\N	\N	\N	\N	{"key":"schlüssel \\"7\\"","n":6}
\.


--
-- Data for Name: receipt; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.receipt (identity, lane, "position", expires_at) FROM stdin;
\.


--
-- Data for Name: watermark; Type: TABLE DATA; Schema: eventbus; Owner: -
--

COPY eventbus.watermark (topic, number, end_offset) FROM stdin;
\.


--
-- Data for Name: ledger; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.ledger (turn, n) FROM stdin;
1	1
\.


--
-- Name: consumer_key_seq; Type: SEQUENCE SET; Schema: eventbus; Owner: -
--

SELECT pg_catalog.setval('eventbus.consumer_key_seq', 5, true);


--
-- Name: delayed_turn_seq; Type: SEQUENCE SET; Schema: eventbus; Owner: -
--

SELECT pg_catalog.setval('eventbus.delayed_turn_seq', 2, true);


--
-- Name: lane_id_seq; Type: SEQUENCE SET; Schema: eventbus; Owner: -
--

SELECT pg_catalog.setval('eventbus.lane_id_seq', 98, true);


--
-- Name: outbox_turn_seq; Type: SEQUENCE SET; Schema: eventbus; Owner: -
--

SELECT pg_catalog.setval('eventbus.outbox_turn_seq', 6, true);


--
-- Name: ledger_turn_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.ledger_turn_seq', 2, true);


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
-- Name: receipt receipt_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.receipt
    ADD CONSTRAINT receipt_pkey PRIMARY KEY (identity);


--
-- Name: watermark watermark_pkey; Type: CONSTRAINT; Schema: eventbus; Owner: -
--

ALTER TABLE ONLY eventbus.watermark
    ADD CONSTRAINT watermark_pkey PRIMARY KEY (topic, number);


--
-- Name: ledger ledger_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (turn);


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
-- Name: delayed_by_due; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX delayed_by_due ON eventbus.delayed USING btree (due_at, turn);


--
-- Name: delivery_by_due; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX delivery_by_due ON eventbus.delivery USING btree (consumer, due_at, "position") WHERE (due_at IS NOT NULL);


--
-- Name: delivery_by_strand; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX delivery_by_strand ON eventbus.delivery USING btree (((lane + 0)), strand, dead, "position");


--
-- Name: delivery_running; Type: INDEX; Schema: eventbus; Owner: -
--

CREATE INDEX delivery_running ON eventbus.delivery USING btree (lane) WHERE running;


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
-- PostgreSQL database dump complete
--

