delete from {eventbus.delayed}
where name in (select value from {eventbus.consumer} as owner, {taken_names} where owner.key = $1)
    and name like 'eventbus.saga.%'
