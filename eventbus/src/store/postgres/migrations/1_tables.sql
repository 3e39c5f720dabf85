-- Stored format 1. A null correlation_id stands for the event's own ID. Payloads are text and not
-- jsonb, which would refuse \u0000 and rewrite numbers.

create table {eventbus.meta} (
    singleton boolean primary key check (singleton),
    format bigint not null,
    oldest_compatible_format bigint not null,
    revision bigint not null,
    pruned_through bigint not null,
    -- Tells this store's events from all others in a Kafka topic.
    identity text not null,
    -- On the Kafka engine: every event beyond this position is in Kafka, or on its way.
    forwarded_after bigint
);
insert into {eventbus.meta} values (true, 1, 1, 0, 0, gen_random_uuid()::text, null);

-- A committed row here is an event that has yet to enter the log.
create table {eventbus.outbox} (
    turn bigint generated always as identity primary key,
    xid xid8 not null default pg_current_xact_id(),
    published_at timestamptz not null default {now},
    occurred_at timestamptz not null,
    depth bigint not null,
    id text not null,
    name text not null,
    key text,
    tenant text,
    correlation_id text,
    causation_id text,
    traceparent text,
    tracestate text,
    payload text not null
) with (
    -- Truncating the emptied table would take a lock that publishers queue behind.
    vacuum_truncate = false,
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 10000
);
create index outbox_by_xid on {eventbus.outbox} (xid);

create table {eventbus.log} (
    position bigint primary key,
    published_at timestamptz not null,
    occurred_at timestamptz not null,
    depth bigint not null,
    id text not null,
    name text not null,
    key text,
    tenant text,
    correlation_id text,
    causation_id text,
    traceparent text,
    tracestate text,
    payload text not null
) with (vacuum_truncate = false, autovacuum_vacuum_scale_factor = 0.05);
-- On a prefix, since an entry that is too long for an index would stop the relay.
create index log_by_correlation on {eventbus.log} (substr(correlation_id, 1, 200), position)
    where correlation_id is not null;

create table {eventbus.delayed} (
    turn bigint generated always as identity,
    due_at timestamptz not null,
    occurred_at timestamptz not null,
    depth bigint not null,
    id text primary key,
    name text not null,
    key text,
    tenant text,
    correlation_id text,
    causation_id text,
    traceparent text,
    tracestate text,
    payload text not null
) with (vacuum_truncate = false);
create index delayed_by_due on {eventbus.delayed} (due_at, turn);

create table {eventbus.idempotency_key} (
    scope text collate "C" primary key,
    first_id text not null,
    events bigint not null,
    expires_at timestamptz not null
) with (vacuum_truncate = false);
create index idempotency_key_by_expiry on {eventbus.idempotency_key} (expires_at);

create table {eventbus.consumer} (
    key bigint generated always as identity primary key,
    id text not null unique,
    formerly text,
    ordering text not null,
    broadcast boolean not null,
    holds boolean not null,
    takes text not null,
    paused boolean not null default false,
    rows_revision bigint not null default 0,
    -- Set if it reads Kafka: the part of the log that it skips there, and a seek to carry out.
    kafka_floor text,
    kafka_seek text
);

create table {eventbus.node} (
    id text primary key,
    expires_at timestamptz not null,
    leaving boolean not null
) with (fillfactor = 50);

create table {eventbus.member} (
    consumer bigint not null,
    node text not null,
    takes text not null,
    primary key (consumer, node)
);

create table {eventbus.lane} (
    id bigint generated always as identity primary key,
    consumer bigint not null,
    number bigint not null,
    private_to text,
    -- With a topic, the number is a partition, and offset n is position base + n + 1.
    topic text,
    base bigint not null default 0,
    kafka_floor text,
    cursor bigint not null,
    suspect_through bigint not null default 0,
    holder text,
    token bigint not null default 0,
    -- The lease is void on any other incarnation, whose log may be shorter.
    claimed_under text,
    -- Makes a change of token conflict with the key-share lock of a handler's transaction.
    unique (id, token)
) with (fillfactor = 50);
create index lane_by_consumer on {eventbus.lane} (consumer);

-- Events at or below a cursor that are not finished: retrying, queued behind one, or dead.
create table {eventbus.delivery} (
    consumer bigint not null,
    lane bigint not null,
    strand bigint not null,
    position bigint not null,
    due_at timestamptz,
    published_at timestamptz not null,
    occurred_at timestamptz not null,
    depth bigint not null,
    attempts bigint not null,
    running boolean not null,
    interrupted boolean not null,
    dead boolean not null,
    reference text,
    cause text,
    last_error text,
    errors text not null,
    -- Of an event read from Kafka: its CloudEvents source, and why it cannot be decoded.
    source text,
    flaw text,
    id text not null,
    name text not null,
    key text,
    tenant text,
    correlation_id text,
    causation_id text,
    traceparent text,
    tracestate text,
    payload text not null,
    primary key (lane, position)
) with (vacuum_truncate = false);
-- Look-ups by strand say `lane + 0`, which only this index can serve. When one strand has nearly all
-- the rows, the planner would take the primary key, and read that queue for every other strand.
create index delivery_by_strand on {eventbus.delivery} ((lane + 0), strand, dead, position);
create index delivery_by_due on {eventbus.delivery} (consumer, due_at, position) where due_at is not null;
create index delivery_running on {eventbus.delivery} (lane) where running;
create index dead_by_age on {eventbus.delivery} (published_at, position, lane) where dead;
create index dead_by_consumer on {eventbus.delivery} (consumer, lane) where dead;
create index dead_by_cause on {eventbus.delivery} (consumer, cause, published_at, position, lane) where dead;
create unique index dead_by_reference on {eventbus.delivery} (reference) where reference is not null;

-- The first live row of each strand. Its subqueries are scalar so that no plan turns them into a
-- join over every queued row.
create view {eventbus.strand_head} as
select head.*, coalesce(head.position > (
    select min(parked.position) from {eventbus.delivery} as parked
    where parked.lane + 0 = head.lane and parked.strand = head.strand and parked.dead = true
), false) as behind_dead_letter
from {eventbus.delivery} as head
where head.due_at is not null and head.position = (
    select min(live.position) from {eventbus.delivery} as live
    where live.lane + 0 = head.lane and live.strand = head.strand and live.dead = false
);

create table {eventbus.acknowledgement} (
    lane bigint not null,
    position bigint not null,
    primary key (lane, position)
) with (vacuum_truncate = false, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- The end of each Kafka partition that a consumer reads, when a node last looked.
create table {eventbus.watermark} (
    topic text not null,
    number bigint not null,
    end_offset bigint not null,
    primary key (topic, number)
) with (fillfactor = 50);

-- Which Kafka record a transactional consumer took an event from. Others with its source and ID
-- are duplicates.
create table {eventbus.receipt} (
    identity text collate "C" primary key,
    lane bigint not null,
    position bigint not null,
    expires_at timestamptz not null
) with (vacuum_truncate = false);
create index receipt_by_expiry on {eventbus.receipt} (expires_at);
