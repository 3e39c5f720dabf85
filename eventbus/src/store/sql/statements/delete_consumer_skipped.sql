delete from {eventbus.skipped} where consumer = $1
