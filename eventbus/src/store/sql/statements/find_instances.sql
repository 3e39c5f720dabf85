select {now} as now, found.* from (select 1) as always left join (
    select * from {eventbus.saga_instance} where consumer = $1 and key_hash = $2 and scope in ('', $3)
    union all
    select * from (
        select * from {eventbus.saga_instance}
        where consumer = $1 and key_hash = $2 and scope > '' and $3 = ''
        order by scope limit 2
    ) as others
) as found on true
