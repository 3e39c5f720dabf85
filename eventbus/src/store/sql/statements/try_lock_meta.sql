select pruned_through from {eventbus.meta}
{for update skip locked}
