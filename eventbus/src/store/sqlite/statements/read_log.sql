-- It finds nothing if there are several events, and their payloads come to more than `$3` bytes.
select json_group_array(json_array(position, published_at, {event_without_payload})) as envelopes,
    group_concat(payload, char(30)) as payloads
from {eventbus.log} where position > $1 and position <= $2 and ($2 - $1 <= 1 or $3 >= (
    select total(octet_length(payload)) from {eventbus.log} where position > $1 and position <= $2
))
