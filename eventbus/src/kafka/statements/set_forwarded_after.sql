update {eventbus.meta} set forwarded_after = $1
