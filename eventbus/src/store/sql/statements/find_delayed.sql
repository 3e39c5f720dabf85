select id, name from {eventbus.delayed} where id in (select wanted from {given})
