select name, after_position, through_position from {eventbus.unforwarded}
