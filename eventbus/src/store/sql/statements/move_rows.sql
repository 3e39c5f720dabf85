update {eventbus.delivery} set lane = given.new_lane, strand = given.new_strand
from {given}
where lane = given.old_lane and position = given.place
