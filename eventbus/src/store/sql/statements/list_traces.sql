select lane, position, dead or attempts > 0 as attempted from {eventbus.delivery}
where lane in (select lane from {given}) and position > $1 and position <= $2
union all
select lane, position, null from {eventbus.acknowledgement}
where lane in (select lane from {given}) and position > $1 and position <= $2
