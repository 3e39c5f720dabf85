update {eventbus.log}
set name = 'eventbus.erased.v1', payload = 'null', occurred_at = published_at, depth = 0, key = null, tenant = null,
    correlation_id = null, causation_id = null, traceparent = null, tracestate = null, headers = null
