-- Stored format 1. Times are microseconds since 1970. A null correlation_id stands for the
-- event's own ID.

create table eventbus_meta (
    singleton integer primary key check (singleton = 1),
    format integer not null,
    oldest_compatible_format integer not null,
    revision integer not null,
    pruned_through integer not null,
    -- Tells this store's events from all others in a Kafka topic.
    identity text not null,
    -- On the Kafka engine: every event beyond this position is in Kafka, or on its way.
    forwarded_after integer
);
insert into eventbus_meta values (1, 1, 1, 0, 0, lower(hex(randomblob(16))), null);

create table eventbus_log (
    position integer primary key,
    published_at integer not null,
    id text not null,
    name text not null,
    key text,
    occurred_at integer not null,
    tenant text,
    correlation_id text,
    causation_id text,
    traceparent text,
    tracestate text,
    depth integer not null,
    payload text not null
) strict;
create index eventbus_log_by_correlation on eventbus_log (substr(correlation_id, 1, 200))
    where correlation_id is not null;

-- New positions count on from here, so none is reused after the log has been emptied.
create view eventbus_head as
select coalesce((select max(position) from eventbus_log), pruned_through) as position
from eventbus_meta;

create table eventbus_delayed (
    turn integer primary key,
    due_at integer not null,
    id text not null unique,
    name text not null,
    key text,
    occurred_at integer not null,
    tenant text,
    correlation_id text,
    causation_id text,
    traceparent text,
    tracestate text,
    depth integer not null,
    payload text not null
) strict;
create index eventbus_delayed_by_due on eventbus_delayed (due_at, turn);

create table eventbus_idempotency_key (
    scope text primary key,
    first_id text not null,
    events integer not null,
    expires_at integer not null
) without rowid;
create index eventbus_idempotency_key_by_expiry on eventbus_idempotency_key (expires_at);

-- Inserting into this view claims a key and writes an event in one statement.
create view eventbus_publication (
    now, due_at, scope, first_id, events, expires_at,
    id, name, key, occurred_at, tenant, correlation_id, causation_id, traceparent, tracestate,
    depth, payload
) as
select null, null, null, null, null, null, null, null, null, null, null, null, null, null, null,
    null, null
where false;

create trigger eventbus_publish instead of insert on eventbus_publication
begin
    insert into eventbus_idempotency_key (scope, first_id, events, expires_at)
    select new.scope, new.first_id, new.events, new.expires_at
    where new.scope is not null and new.id = new.first_id
    on conflict (scope) do update
    set first_id = excluded.first_id, events = excluded.events, expires_at = excluded.expires_at
    where expires_at <= new.now;

    select raise(ignore) from eventbus_idempotency_key
    where scope = new.scope and first_id <> new.first_id;

    insert into eventbus_log (position, published_at, id, name, key, occurred_at, tenant,
        correlation_id, causation_id, traceparent, tracestate, depth, payload)
    select position + 1, new.now, new.id, new.name, new.key, new.occurred_at, new.tenant,
        new.correlation_id, new.causation_id, new.traceparent, new.tracestate,
        new.depth, new.payload
    from eventbus_head
    where new.due_at is null;

    insert into eventbus_delayed (due_at, id, name, key, occurred_at, tenant,
        correlation_id, causation_id, traceparent, tracestate, depth, payload)
    select new.due_at, new.id, new.name, new.key, new.occurred_at, new.tenant,
        new.correlation_id, new.causation_id, new.traceparent, new.tracestate,
        new.depth, new.payload
    where new.due_at is not null;
end;

create table eventbus_consumer (
    key integer primary key autoincrement,
    id text not null unique,
    formerly text,
    ordering text not null,
    broadcast boolean not null,
    holds boolean not null,
    takes text not null,
    paused boolean not null default false,
    rows_revision integer not null default 0,
    -- Set if it reads Kafka: the part of the log that it skips there, and a seek to carry out.
    kafka_floor text,
    kafka_seek text
);

create table eventbus_node (
    id text primary key,
    expires_at integer not null,
    leaving boolean not null
) without rowid;

create table eventbus_member (
    consumer integer not null,
    node text not null,
    takes text not null,
    primary key (consumer, node)
) without rowid;

create table eventbus_lane (
    id integer primary key autoincrement,
    consumer integer not null,
    number integer not null,
    private_to text,
    -- With a topic, the number is a partition, and offset n is position base + n + 1.
    topic text,
    base integer not null default 0,
    kafka_floor text,
    cursor integer not null,
    suspect_through integer not null default 0,
    holder text,
    token integer not null default 0,
    claimed_under text
);

-- Events at or below a cursor that are not finished: retrying, queued behind one, or dead.
create table eventbus_delivery (
    consumer integer not null,
    lane integer not null,
    strand integer not null,
    position integer not null,
    due_at integer,
    running boolean not null,
    interrupted boolean not null,
    dead boolean not null,
    reference text,
    attempts integer not null,
    cause text,
    last_error text,
    errors text not null,
    -- Of an event read from Kafka: its CloudEvents source, and why it cannot be decoded.
    source text,
    flaw text,
    published_at integer not null,
    id text not null,
    name text not null,
    key text,
    occurred_at integer not null,
    tenant text,
    correlation_id text,
    causation_id text,
    traceparent text,
    tracestate text,
    depth integer not null,
    payload text not null,
    unique (lane, position)
);
create index eventbus_delivery_by_strand on eventbus_delivery (lane, strand, dead, position);
create index eventbus_delivery_by_due on eventbus_delivery (consumer, due_at, position)
    where due_at is not null;
create index eventbus_delivery_running on eventbus_delivery (lane) where running;
create index eventbus_dead_by_age on eventbus_delivery (published_at, position, lane) where dead;
create index eventbus_dead_by_consumer on eventbus_delivery (consumer, lane) where dead;
create index eventbus_dead_by_cause on eventbus_delivery (consumer, cause, published_at, position, lane)
    where dead;
create unique index eventbus_dead_by_reference on eventbus_delivery (reference)
    where reference is not null;

-- The first live row of each strand.
create view eventbus_strand_head as
select head.*, exists (
    select 1 from eventbus_delivery as earlier
    where earlier.lane = head.lane and earlier.strand = head.strand
        and earlier.dead = true and earlier.position < head.position
) as behind_dead_letter
from eventbus_delivery as head
where head.due_at is not null and not exists (
    select 1 from eventbus_delivery as earlier
    where earlier.lane = head.lane and earlier.strand = head.strand
        and earlier.dead = false and earlier.position < head.position
);

create table eventbus_acknowledgement (
    lane integer not null,
    position integer not null,
    primary key (lane, position)
) without rowid;

-- The end of each Kafka partition that a consumer reads, when a node last looked.
create table eventbus_watermark (
    topic text not null,
    number integer not null,
    end_offset integer not null,
    primary key (topic, number)
) without rowid;

-- Which Kafka record a transactional consumer took an event from. Others with its source and ID
-- are duplicates.
create table eventbus_receipt (
    identity text primary key,
    lane integer not null,
    position integer not null,
    expires_at integer not null
) without rowid;
create index eventbus_receipt_by_expiry on eventbus_receipt (expires_at);
