select format, oldest_compatible_format from {eventbus.meta}
