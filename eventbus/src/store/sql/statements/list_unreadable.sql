select consumer, name, since, {now} as now from {eventbus.unreadable} order by since, name_hash
