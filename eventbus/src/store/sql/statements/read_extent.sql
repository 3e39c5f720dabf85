select pruned_through, (select max(position) from {eventbus.log}) as head from {eventbus.meta}
