-- A holder that is left has died, so the new lanes are taken over as the old ones would have been.
update {eventbus.lane} set
    holder = (select max(holder) from {eventbus.lane} where id in (select lane from {given})),
    suspect_through = (select max(suspect_through) from {eventbus.lane} where id in (select lane from {given}))
where consumer = $1 and id not in (select lane from {given})
