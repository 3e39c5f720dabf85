-- A range that has grown backwards meanwhile, as after a seek, is left as it is.
update {eventbus.unforwarded} set after_position = $3 where name = $1 and after_position = $2
