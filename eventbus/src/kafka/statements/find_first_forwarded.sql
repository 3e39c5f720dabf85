select number, min(first_offset) as first_offset from {eventbus.forwarded}
where topic = $1 and last_position > $2
group by number
