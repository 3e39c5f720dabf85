-- After an outage every presence has expired, so each gets time to be announced again.
update {eventbus.presence} set lapsed = true, expires_at = {now} + $1 where node in (
    select node from {eventbus.presence} where expires_at < {now}
{for update skip locked}
)
