update {eventbus.acknowledgement} set lane = given.new_lane
from {given}
where lane = given.old_lane and position = given.place
