delete from {eventbus.permit} where tenant = $1 and node = ''
