-- Stored format 2. Nodes that know only format 1 may be running, so it keeps all that they
-- use, and rewrites no table.
-- PostgreSQL's migration says what each column is for.

alter table eventbus_consumer add column ignores text not null default '[]';
alter table eventbus_consumer add column former_ids text not null default '[]';
alter table eventbus_consumer add column taken_after text not null default '{}';
alter table eventbus_consumer add column seek_cursor integer;
alter table eventbus_consumer add column seek_skips boolean not null default false;
alter table eventbus_consumer add column known_takes text;

create trigger eventbus_keep_takes after update of takes on eventbus_consumer
when new.takes <> new.known_takes
begin
    update eventbus_consumer set (takes, known_takes) = (
        select json_group_array(value), json_group_array(value)
        from (select value from json_each(new.takes) union select value from json_each(new.known_takes))
    )
    where key = new.key;
end;

alter table eventbus_member add column ignores text not null default '[]';
alter table eventbus_member add column known_takes text;
alter table eventbus_member add column ordering text;
alter table eventbus_member add column renamed_from text;
alter table eventbus_member add column slow_calls text not null default '[]';
alter table eventbus_member add column missed_events boolean not null default false;

create trigger eventbus_drop_seek after insert on eventbus_member when new.ordering is null
begin
    update eventbus_consumer set seek_cursor = null, seek_skips = false where key = new.consumer;
end;

alter table eventbus_delivery add column unreadable boolean not null default false;
alter table eventbus_delivery add column resubmitted boolean not null default false;

alter table eventbus_lane add column began_at integer;
alter table eventbus_lane add column bad_headers text not null default '[]';

create table eventbus_unreadable (
    consumer integer not null,
    name_hash integer not null,
    name text not null,
    since integer not null,
    primary key (consumer, name_hash)
);

create table eventbus_lapsed_lane (
    id integer primary key,
    consumer integer not null,
    number integer not null,
    private_to text not null,
    topic text,
    base integer not null,
    kafka_floor text,
    cursor integer not null,
    token integer not null,
    lapsed_at integer not null
);

create table eventbus_presence (
    node text primary key,
    expires_at integer not null,
    retention_micros integer,
    publishes text not null,
    lapsed boolean not null default false
);

create table eventbus_retention (
    singleton integer primary key check (singleton = 1),
    micros integer,
    pruned_through integer not null,
    pruned_until integer
);
insert into eventbus_retention values (1, null, 0, null);

alter table eventbus_delayed add column key_scope text;
alter table eventbus_delayed add column key_holder text;
alter table eventbus_idempotency_key add column cancelled integer not null default 0;

alter table eventbus_delayed add column headers text;
-- The default marks a copy that a node of format 1 wrote, which gets the headers of its original.
alter table eventbus_log add column headers text default '';
alter table eventbus_delivery add column headers text default '';

create trigger eventbus_copy_headers_to_log after insert on eventbus_log when new.headers = ''
begin
    update eventbus_log set headers = (select headers from eventbus_delayed where id = new.id)
    where position = new.position;
end;

create trigger eventbus_copy_headers_to_delivery after insert on eventbus_delivery when new.headers = ''
begin
    update eventbus_delivery
    set headers = (select headers from eventbus_log where position = new.position and id = new.id)
    where lane = new.lane and position = new.position;
end;

create table eventbus_forwarded (
    id integer primary key autoincrement,
    topic text not null,
    number integer not null,
    partitions integer not null,
    first_offset integer not null,
    last_offset integer not null,
    first_position integer not null,
    last_position integer not null,
    digest integer not null,
    places text not null,
    written_at integer not null
);
create index eventbus_forwarded_in_order on eventbus_forwarded (topic, number, id);
create index eventbus_forwarded_by_offset on eventbus_forwarded (topic, number, last_offset);
create index eventbus_forwarded_by_position on eventbus_forwarded (first_position);

create table eventbus_unforwarded (
    name text primary key,
    after_position integer not null,
    through_position integer not null
);

create table eventbus_skipped (
    consumer integer not null,
    topic text not null,
    reason text not null,
    records integer not null,
    primary key (consumer, topic, reason)
);

alter table eventbus_watermark add column history text;
alter table eventbus_watermark add column verified_through integer not null default 0;
alter table eventbus_watermark add column arrivals text not null default '[]';
alter table eventbus_watermark add column gone boolean not null default false;

alter table eventbus_consumer add column taken_since text not null default '{}';
alter table eventbus_receipt add column digest text;
alter table eventbus_presence add column problems text not null default '[]';

alter table eventbus_consumer add column flow text not null default '{}';
alter table eventbus_delivery add column snoozed boolean not null default false;
create index eventbus_delivery_by_tenant on eventbus_delivery (consumer, {tenant}, due_at, position)
    where due_at is not null;

create table eventbus_schedule (id text primary key, state text not null) without rowid;

create table eventbus_saga_instance (
    consumer integer not null,
    ignored integer not null,
    started_at integer not null,
    updated_at integer not null,
    expires_at integer,
    key_hash text not null,
    scope text not null,
    key text not null,
    tenant text,
    correlation_id text not null,
    phase text not null,
    state text,
    timers text not null,
    early text not null,
    history text not null,
    primary key (consumer, key_hash, scope)
) strict;
create index eventbus_saga_instance_by_age on eventbus_saga_instance (consumer, phase, started_at);
create index eventbus_saga_instance_by_expiry on eventbus_saga_instance (expires_at) where expires_at is not null;
create index eventbus_saga_instance_ignoring on eventbus_saga_instance (consumer) where ignored > 0;

create table eventbus_saga_route (
    consumer integer not null,
    position integer not null,
    strand integer not null,
    primary key (consumer, position)
) without rowid;

create table eventbus_erased (identity text primary key, erased_at integer not null) without rowid;
create index eventbus_erased_by_age on eventbus_erased (erased_at);

alter table eventbus_delivery add column resubmitted_at integer;
alter table eventbus_presence add column retention_by_name text not null default '{}';
alter table eventbus_retention add column by_name text not null default '{}';

create index eventbus_delivery_by_event on eventbus_delivery (substr(id, 1, 200));

create table eventbus_permit (
    scope text not null,
    tenant text not null,
    node text not null,
    held integer not null,
    wanted integer not null,
    at integer not null,
    interval_nanos integer not null,
    primary key (scope, tenant, node)
) without rowid;

alter table eventbus_delayed add column debounce_scope text;
alter table eventbus_delayed add column debounce_until integer;
create unique index eventbus_delayed_by_debounce on eventbus_delayed (debounce_scope)
    where debounce_scope is not null;

drop view eventbus_publication;
create view eventbus_publication (
    now, due_at, scope, first_id, events, expires_at,
    id, name, key, occurred_at, tenant, correlation_id, causation_id, traceparent, tracestate,
    depth, payload, headers, debounce_scope, debounce_until
) as
select null, null, null, null, null, null, null, null, null, null, null, null, null, null, null,
    null, null, null, null, null
where false;

-- A key lasts for its window, and until its events fall due.
create trigger eventbus_publish instead of insert on eventbus_publication
begin
    insert into eventbus_idempotency_key (scope, first_id, events, expires_at)
    select new.scope, new.first_id, new.events, max(new.expires_at, coalesce(new.due_at, 0))
    where new.scope is not null and new.id = new.first_id
    on conflict (scope) do update
    set first_id = excluded.first_id, events = excluded.events, expires_at = excluded.expires_at,
        cancelled = 0
    where expires_at <= new.now;

    select raise(ignore) from eventbus_idempotency_key
    where scope = new.scope and first_id <> new.first_id;

    insert into eventbus_log (position, published_at, id, name, key, occurred_at, tenant,
        correlation_id, causation_id, traceparent, tracestate, depth, payload, headers)
    select position + 1, new.now, new.id, new.name, new.key, new.occurred_at, new.tenant,
        new.correlation_id, new.causation_id, new.traceparent, new.tracestate,
        new.depth, new.payload, new.headers
    from eventbus_head
    where new.due_at is null;

    insert into eventbus_delayed (due_at, id, name, key, occurred_at, tenant,
        correlation_id, causation_id, traceparent, tracestate, depth, payload, headers, key_scope, key_holder,
        debounce_scope, debounce_until)
    select new.due_at, new.id, new.name, new.key, new.occurred_at, new.tenant,
        new.correlation_id, new.causation_id, new.traceparent, new.tracestate,
        new.depth, new.payload, new.headers, new.scope, new.first_id, new.debounce_scope, new.debounce_until
    where new.due_at is not null
    on conflict (debounce_scope) where debounce_scope is not null do update
    set due_at = min(excluded.due_at, debounce_until), key_scope = excluded.key_scope,
        key_holder = excluded.key_holder, {replace_event};
end;

-- Deleting from this view cancels an event and frees its key, in one statement.
create view eventbus_cancellable as select id, key_scope, key_holder from eventbus_delayed;

create trigger eventbus_cancel instead of delete on eventbus_cancellable
begin
    delete from eventbus_delayed where id = old.id;
    update eventbus_idempotency_key set cancelled = cancelled + 1
    where scope = old.key_scope and first_id = old.key_holder;
    delete from eventbus_idempotency_key where scope = old.key_scope and cancelled >= events;
end;

update eventbus_meta set format = 2;
