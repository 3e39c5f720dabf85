update {eventbus.meta} set revision = revision + 1
