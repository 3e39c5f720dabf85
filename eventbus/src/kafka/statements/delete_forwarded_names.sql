delete from {eventbus.unforwarded} where name = $1 and after_position >= through_position
