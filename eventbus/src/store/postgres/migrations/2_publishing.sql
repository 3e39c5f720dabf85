-- A key lasts for its window, and until its events fall due. The wait is in seconds, since a day
-- is not always 24 hours long.
create function {eventbus.key_lifetime}(key_window interval, due_at timestamptz)
returns interval language sql stable
return greatest(key_window, make_interval(secs => extract(epoch from due_at - {now})));

-- Tells this store from all others, and from its copies in other databases. It reads no table, so a
-- publisher needs no privilege for it.
do $$
begin
    execute format('create function {eventbus.address}() returns text language sql stable return %L || current_database()',
        (select identity from {eventbus.meta}));
end
$$;

-- Deletes a delayed event in the caller's transaction, and says whether there was one.
create function {eventbus.cancel}(event_id text) returns boolean language plpgsql as $$
declare
    gone record;
begin
    delete from {eventbus.delayed} where id = event_id returning key_scope, key_holder into gone;
    if not found then
        return false;
    end if;
    if gone.key_scope is not null then
        update {eventbus.idempotency_key} set cancelled = cancelled + 1
        where scope = gone.key_scope and first_id = gone.key_holder;
        delete from {eventbus.idempotency_key} where scope = gone.key_scope and cancelled >= events;
    end if;
    return true;
end
$$;

drop function {eventbus.publish};

-- Publishes an event in the caller's transaction, for programs in any language, and returns its ID.
create function {eventbus.publish}(
    name text,
    payload text,
    key text default null,
    tenant text default null,
    correlation_id text default null,
    causation_id text default null,
    occurred_at timestamptz default null,
    due_at timestamptz default null,
    idempotency_key text default null,
    idempotency_window interval default '24 hours',
    traceparent text default null,
    tracestate text default null,
    headers jsonb default null
) returns text language plpgsql as $$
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
    from {eventbus.claim_key}(scope, event_id, 1, {eventbus.key_lifetime}(idempotency_window, due_at));
    if holder_id is null then
        raise serialization_failure using message = 'a concurrent transaction has this idempotency key';
    elsif holder_id <> event_id then
        return holder_id;
    end if;

    occurred_at := coalesce(occurred_at, {now});
    if due_at is null then
        insert into {eventbus.outbox} (id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload, headers)
        values (event_id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, 0, payload, headers::text);
    else
        insert into {eventbus.delayed} (due_at, id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload, headers, key_scope, key_holder)
        values (due_at, event_id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, 0, payload, headers::text, scope, event_id);
    end if;
    -- Commits that notify wait for each other, so only one open transaction at a time does.
    if pg_try_advisory_xact_lock(pg_typeof(null::{eventbus.outbox})::oid::int, 2) then
        perform pg_notify({channel}, '');
    end if;
    return event_id;
end
$$;

