update {eventbus.meta} set pruned_through = $1
