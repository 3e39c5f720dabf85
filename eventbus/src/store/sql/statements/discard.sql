delete from {eventbus.delivery} where reference in (select wanted from {given})
returning consumer, lane, strand, position
