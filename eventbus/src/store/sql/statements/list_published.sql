select publishes from {eventbus.presence} where not lapsed and expires_at > {now}
