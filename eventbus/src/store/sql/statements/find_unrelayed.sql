select id, name from {eventbus.outbox} where id in (select wanted from {given})
