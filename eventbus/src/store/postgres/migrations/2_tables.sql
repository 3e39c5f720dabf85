-- Stored format 2. Nodes that know only format 1 may be running, so it keeps all that they
-- use, and rewrites no table.

alter table {eventbus.consumer}
    add column ignores text not null default '[]',
    -- Every ID that it has had. `formerly` is the last of them.
    add column former_ids text not null default '[]',
    -- For each of `takes`, from where in the log it has taken those events.
    add column taken_after text not null default '{}',
    -- A seek that takes effect when the consumer next runs.
    add column seek_cursor bigint,
    add column seek_skips boolean not null default false,
    -- A copy of `takes` that nodes of format 1 do not write.
    add column known_takes text;

-- A node of format 1 replaces `takes` with its own, and would then skip what other releases take.
create function {eventbus.keep_takes}() returns trigger language plpgsql as $$
begin
    select jsonb_agg(distinct name)::text into new.takes
    from jsonb_array_elements_text(new.takes::jsonb || new.known_takes::jsonb) as name;
    new.known_takes := new.takes;
    return new;
end
$$;
create trigger keep_takes before update of takes on {eventbus.consumer}
for each row when (new.takes <> new.known_takes) execute function {eventbus.keep_takes}();

alter table {eventbus.member}
    add column ignores text not null default '[]',
    -- What it really takes: `takes` is empty while it stands by for another ordering.
    add column known_takes text,
    -- Null for a node of format 1.
    add column ordering text,
    add column renamed_from text,
    add column slow_calls text not null default '[]',
    -- Its broadcast lane could not go on where it had stopped.
    add column missed_events boolean not null default false;

-- A node of format 1 runs past a pending seek, which would later set the consumer back.
create function {eventbus.drop_seek}() returns trigger language plpgsql as $$
begin
    update {eventbus.consumer} set seek_cursor = null, seek_skips = false
    where key = new.consumer and seek_cursor is not null;
    return null;
end
$$;
create trigger drop_seek after insert on {eventbus.member}
for each row when (new.ordering is null) execute function {eventbus.drop_seek}();

-- The row waits or is parked only because the node that met it could not read its event.
alter table {eventbus.delivery} add column unreadable boolean not null default false,
    -- Since a seek was last asked for, which therefore must not skip it.
    add column resubmitted boolean not null default false;

-- The offset from which a lane has read its partition.
alter table {eventbus.lane} add column began_at bigint,
    -- The position and the index of each record header whose reading has ended a process.
    add column bad_headers text not null default '[]';

-- The names of events that a consumer cannot read, and since when each has waited. A name may be too
-- long for an index.
create table {eventbus.unreadable} (
    consumer bigint not null,
    name_hash bigint not null,
    name text not null,
    since timestamptz not null,
    primary key (consumer, name_hash)
);

-- The broadcast lanes of nodes whose lease ran out, in case they are still alive. Their live rows
-- stay in `delivery`, under consumer 0.
create table {eventbus.lapsed_lane} (
    id bigint primary key,
    consumer bigint not null,
    number bigint not null,
    private_to text not null,
    topic text,
    base bigint not null,
    kafka_floor text,
    cursor bigint not null,
    token bigint not null,
    lapsed_at timestamptz not null
);

-- What running nodes have to say, those that only publish included.
create table {eventbus.presence} (
    node text primary key,
    expires_at timestamptz not null,
    retention_micros bigint,
    publishes text not null,
    lapsed boolean not null default false
);

create table {eventbus.retention} (
    singleton boolean primary key check (singleton),
    -- Null until a node has set it.
    micros bigint,
    -- No event up to this position was published after this time. A node of format 1 may have
    -- pruned further.
    pruned_through bigint not null,
    pruned_until timestamptz
);
insert into {eventbus.retention} values (true, null, 0, null);

-- An idempotency key is freed once every event of its publication has been cancelled.
alter table {eventbus.delayed} add column key_scope text, add column key_holder text;
alter table {eventbus.idempotency_key} add column cancelled bigint not null default 0;

-- An event's headers, as a JSON object, or null if it has none.
alter table {eventbus.delayed} add column headers text;
alter table {eventbus.outbox} add column headers text;
alter table {eventbus.log} add column headers text;
-- The default marks a row that a node of format 1 wrote, which gets its headers from the log.
alter table {eventbus.delivery} add column headers text default '';

create function {eventbus.copy_headers}() returns trigger language plpgsql as $$
begin
    select headers into new.headers from {eventbus.log} where position = new.position and id = new.id;
    return new;
end
$$;
create trigger copy_headers before insert on {eventbus.delivery}
for each row when (new.headers = '') execute function {eventbus.copy_headers}();

-- Where in Kafka the forwarder has put events that some consumer has yet to pass. The log keeps
-- those events. `places` is a JSON list of each one's offset and position.
create table {eventbus.forwarded} (
    id bigint generated always as identity primary key,
    topic text not null,
    number bigint not null,
    -- Over how many partitions the keys were spread.
    partitions bigint not null,
    first_offset bigint not null,
    last_offset bigint not null,
    first_position bigint not null,
    last_position bigint not null,
    -- Of the last record's key and value.
    digest bigint not null,
    places text not null,
    written_at timestamptz not null
);
create index forwarded_in_order on {eventbus.forwarded} (topic, number, id);
create index forwarded_by_offset on {eventbus.forwarded} (topic, number, last_offset);
create index forwarded_by_position on {eventbus.forwarded} (first_position);

-- The events of this name and range that the forwarder has passed while their topic took none.
create table {eventbus.unforwarded} (
    name text primary key,
    after_position bigint not null,
    through_position bigint not null
);

-- How many records of a topic a consumer has passed over, and why.
create table {eventbus.skipped} (
    consumer bigint not null,
    topic text not null,
    reason text not null,
    records bigint not null,
    primary key (consumer, topic, reason)
);

alter table {eventbus.watermark}
    -- What tells the partition's log from a later one, as JSON.
    add column history text,
    -- The rows of `forwarded` up to this ID belong to that log.
    add column verified_through bigint not null default 0,
    -- Earlier ends, each with when it was first seen.
    add column arrivals text not null default '[]',
    add column gone boolean not null default false;

-- For each of `takes` that a node added without asking Kafka, where its reading begins.
alter table {eventbus.consumer} add column taken_since text not null default '{}';
-- Of the event's name and data.
alter table {eventbus.receipt} add column digest text;
-- The node's problems with Kafka.
alter table {eventbus.presence} add column problems text not null default '[]';

-- Limits, an operator's changes to them, and an outage of what the handler depends on, as JSON.
alter table {eventbus.consumer} add column flow text not null default '{}';
alter table {eventbus.delivery} add column snoozed boolean not null default false;
create index delivery_by_tenant on {eventbus.delivery} (consumer, ({tenant}), due_at, position)
    where due_at is not null;

create table {eventbus.schedule} (id text primary key, state text not null);

create table {eventbus.saga_instance} (
    consumer bigint not null,
    ignored bigint not null,
    started_at timestamptz not null,
    updated_at timestamptz not null,
    -- Null while it is open.
    expires_at timestamptz,
    key_hash text collate "C" not null,
    -- A hash of the tenant, or empty.
    scope text collate "C" not null,
    key text not null,
    tenant text,
    correlation_id text not null,
    phase text not null,
    state text,
    -- JSON lists. `early` has the IDs of the delayed events that hold what came before the start.
    timers text not null,
    early text not null,
    history text not null,
    primary key (consumer, key_hash, scope)
) with (fillfactor = 70, vacuum_truncate = false);
create index saga_instance_by_age on {eventbus.saga_instance} (consumer, phase, started_at);
create index saga_instance_by_expiry on {eventbus.saga_instance} (expires_at) where expires_at is not null;
create index saga_instance_ignoring on {eventbus.saga_instance} (consumer) where ignored > 0;

-- The group of each event of a saga that some lane has yet to pass, as its first reader found it.
create table {eventbus.saga_route} (
    consumer bigint not null,
    position bigint not null,
    strand bigint not null,
    primary key (consumer, position)
) with (vacuum_truncate = false, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- Hashes of the IDs of erased events. A node that still has one in memory writes no row for it.
create table {eventbus.erased} (identity text collate "C" primary key, erased_at timestamptz not null);
create index erased_by_age on {eventbus.erased} (erased_at);

alter table {eventbus.delivery} add column resubmitted_at timestamptz;
-- Retention for patterns of names, as JSON. The store's also says how far each has been applied.
alter table {eventbus.presence} add column retention_by_name text not null default '{}';
alter table {eventbus.retention} add column by_name text not null default '{}';

-- On a prefix, since another producer's ID may be too long for an index.
create index delivery_by_event on {eventbus.delivery} (substr(id, 1, 200));

-- For a rate, one row without a node. For a concurrency, a row for each node that holds or wants slots.
create table {eventbus.permit} (
    scope text not null,
    tenant text not null,
    node text not null,
    held bigint not null,
    wanted bigint not null,
    at timestamptz not null,
    interval_nanos bigint not null,
    primary key (scope, tenant, node)
) with (fillfactor = 50, vacuum_truncate = false);

-- A later event of the scope takes this one's place, and is due no later than `debounce_until`.
alter table {eventbus.delayed} add column debounce_scope text, add column debounce_until timestamptz;
create unique index delayed_by_debounce on {eventbus.delayed} (debounce_scope) where debounce_scope is not null;

-- A view does not follow the columns that are added to its table.
drop view {eventbus.strand_head};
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

-- Roles that were granted the tables of format 1 need the new ones too.
do $$
declare
    granted record;
begin
    for granted in
        select added, privilege_type, case grantee when 0 then 'public' else grantee::regrole::text end as role
        from pg_class as lane, aclexplode(lane.relacl), lateral (
            select oid::regclass as added from pg_class
            where relnamespace = lane.relnamespace
                and relname in ('unreadable', 'lapsed_lane', 'presence', 'retention', 'forwarded',
                    'unforwarded', 'skipped', 'permit', 'schedule', 'saga_instance', 'saga_route', 'erased', 'strand_head')
        ) as tables
        where lane.oid = pg_typeof(null::{eventbus.lane})::text::regclass
    loop
        execute format('grant %s on %s to %s', granted.privilege_type, granted.added, granted.role);
    end loop;
end
$$;

update {eventbus.meta} set format = 2;

