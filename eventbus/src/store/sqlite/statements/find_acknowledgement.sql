select '' as answer from {eventbus.acknowledgement} where lane = $1 and position = $2
