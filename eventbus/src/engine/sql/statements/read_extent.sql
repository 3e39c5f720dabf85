select pruned_through, (select max(position) from eventbus.log) from eventbus.meta
