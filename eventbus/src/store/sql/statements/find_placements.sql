-- Offsets that are below the end last seen, and have not been verified, may be of a topic made anew.
select ledger.topic, ledger.number, places, ledger.id <= verified_through or first_offset >= end_offset as is_known
from {eventbus.forwarded} as ledger
join {eventbus.watermark} as seen on seen.topic = ledger.topic and seen.number = ledger.number
where exists (select 1 from {given} where wanted between first_position and last_position)
