select published_at, position, lane, reference from chosen
order by published_at, position, lane
limit $15
