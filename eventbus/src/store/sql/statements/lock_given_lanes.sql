select consumer from {eventbus.lane} where id in (select lane from {given}) order by id
{for update}
