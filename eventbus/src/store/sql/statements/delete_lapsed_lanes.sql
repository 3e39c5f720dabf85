delete from {eventbus.lapsed_lane} where lapsed_at < {now} - $1 returning id
