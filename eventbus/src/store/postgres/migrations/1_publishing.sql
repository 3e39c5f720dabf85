-- Returns the publication that holds an idempotency key: the given one if the key was free, or if
-- there is no key. A rival that has yet to commit is waited for. It returns nulls if the holder
-- is hidden from the caller's snapshot.
create function {eventbus.claim_key}(
    wanted_scope text, own_id text, own_events bigint, lifetime interval,
    out first_id text, out events bigint
) language plpgsql as $$
begin
    if wanted_scope is null then
        select own_id, own_events into first_id, events;
    elsif current_setting('transaction_isolation') = 'read committed' then
        select * into first_id, events
        from {eventbus.take_key}(wanted_scope, own_id, own_events, lifetime);
    else
        -- At these levels a hidden duplicate is an error, which must not abort the caller.
        begin
            select * into first_id, events
            from {eventbus.take_key}(wanted_scope, own_id, own_events, lifetime);
        exception when serialization_failure then
            null;
        end;
    end if;
end
$$;

create function {eventbus.take_key}(
    wanted_scope text, own_id text, own_events bigint, lifetime interval,
    out holder_id text, out holder_events bigint
) language plpgsql set enable_seqscan = off set jit = off as $$
begin
    loop
        insert into {eventbus.idempotency_key}
        values (wanted_scope, own_id, own_events, {now} + lifetime)
        on conflict do nothing
        returning first_id, events into holder_id, holder_events;
        exit when found;

        select first_id, events into holder_id, holder_events from {eventbus.idempotency_key}
        where scope = wanted_scope and expires_at > {now};
        exit when found;

        delete from {eventbus.idempotency_key}
        where scope = wanted_scope and expires_at <= {now};
    end loop;
end
$$;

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
    tracestate text default null
) returns text language plpgsql as $$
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

    select first_id into holder_id from {eventbus.claim_key}(
        encode(sha256(convert_to(
            name || E'\n' || coalesce(octet_length(tenant) || ':' || tenant, '') || E'\n' || idempotency_key,
            'UTF8')), 'hex'),
        event_id, 1, idempotency_window);
    if holder_id is null then
        raise serialization_failure using message = 'a concurrent transaction has this idempotency key';
    elsif holder_id <> event_id then
        return holder_id;
    end if;

    occurred_at := coalesce(occurred_at, {now});
    if due_at is null then
        insert into {eventbus.outbox} (id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload)
        values (event_id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, 0, payload);
    else
        insert into {eventbus.delayed} (due_at, id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, depth, payload)
        values (due_at, event_id, name, key, occurred_at, tenant, correlation_id, causation_id,
            traceparent, tracestate, 0, payload);
    end if;
    -- Commits that notify wait for each other, so only one open transaction at a time does.
    if pg_try_advisory_xact_lock(pg_typeof(null::{eventbus.outbox})::oid::int, 2) then
        perform pg_notify({channel}, '');
    end if;
    return event_id;
end
$$;

