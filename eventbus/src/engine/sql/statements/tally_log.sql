select name, count(*), min(published_at) from eventbus.log
where position > $1 and position <= $2
group by name
