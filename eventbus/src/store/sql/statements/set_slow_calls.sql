update {eventbus.member} set slow_calls = $3 where consumer = $1 and node = $2
