select max(position) as through, max(published_at) as youngest from (
    select position, published_at,
        sum(octet_length(payload)) over (order by position) - octet_length(payload) as bytes_before
    from {eventbus.log} where position > $1 and position <= $2
) as weighed
where bytes_before < $3
