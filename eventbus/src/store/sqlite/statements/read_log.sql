-- It has no row if there are several events, and their payloads come to more than `$3` bytes.
select (
    select json_group_array(json_array(position, published_at, {event}))
    from {eventbus.log} where position > $1 and position <= $2
)
where $2 - $1 <= 1 or $3 >= (
    select total(octet_length(payload)) from {eventbus.log} where position > $1 and position <= $2
)
