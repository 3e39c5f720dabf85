select 1 from {eventbus.lane} as other
where other.consumer = $1 and other.id <> $2 and exists (
    select 1 from {eventbus.delivery} as failed
    where failed.{lane_of_group} = other.id and failed.strand = $3
        and (failed.dead or not $4 and failed.errors <> '[]')
)
