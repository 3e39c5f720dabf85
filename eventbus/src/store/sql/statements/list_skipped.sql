select consumer, topic, reason, records from {eventbus.skipped} order by topic, reason
