select {now} as now, found.* from (select 1) as always left join {eventbus.lock_instances}($1, $2, $3) as found on true
