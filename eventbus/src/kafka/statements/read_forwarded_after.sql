select forwarded_after from {eventbus.meta}
