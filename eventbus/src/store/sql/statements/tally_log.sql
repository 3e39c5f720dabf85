select name, count(*) as events, min(published_at) as oldest from {eventbus.log}
where position > $1 and position <= $2
group by name
