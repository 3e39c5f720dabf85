select {now} as now, kept.id, kept.state from (select 1) as always left join {eventbus.schedule} as kept on true
