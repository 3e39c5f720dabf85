select identity from {eventbus.erased} where identity in (select wanted from {given})
