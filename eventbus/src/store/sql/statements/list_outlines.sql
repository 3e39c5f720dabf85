select position, name, key, cast(octet_length(payload) as bigint) as bytes from {eventbus.log}
where position > $1 and position <= $2
order by position
