select lane, strand, dead, source, flaw, position, published_at, {event} from {eventbus.delivery}
where (lane, position) < ($1, $2)
order by lane desc, position desc
limit $3
