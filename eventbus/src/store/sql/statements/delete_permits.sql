delete from {eventbus.permit} where node = $1 and (scope, tenant) in (select scope, tenant from {given})
