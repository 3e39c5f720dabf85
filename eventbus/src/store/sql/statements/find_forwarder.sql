select key from {eventbus.consumer} where id like 'eventbus.%'
