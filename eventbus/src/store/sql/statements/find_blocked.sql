select lane, strand from {given}
where exists (select 1 from {eventbus.delivery} as live
              where live.{lane_of_group} = given.lane and live.strand = given.strand and live.dead = false)
    or $1 and exists (select 1 from {eventbus.delivery} as held
                      where held.{lane_of_group} = given.lane and held.strand = given.strand and held.dead = true)
    or not exists (select 1 from {eventbus.lane} as own where own.id = given.lane and own.token = given.held_token)
