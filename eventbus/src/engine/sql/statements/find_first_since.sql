select min(position) from eventbus.log where published_at >= $1
