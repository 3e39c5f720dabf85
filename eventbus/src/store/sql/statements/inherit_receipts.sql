update {eventbus.receipt} set lane = given.new_lane, position = position + given.shift
from {given}
where lane = given.old_lane
