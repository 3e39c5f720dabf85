select id from {eventbus.lane}
where id in (select lane from {eventbus.delivery} where reference in (select wanted from {given}))
order by id
{for update}
