select identity from {eventbus.meta}
