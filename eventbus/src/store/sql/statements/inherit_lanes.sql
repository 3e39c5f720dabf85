update {eventbus.lane} set consumer = $1, kafka_floor = given.new_floor
from {given}
where id = given.lane
