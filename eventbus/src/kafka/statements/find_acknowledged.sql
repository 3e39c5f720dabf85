select 1 from {eventbus.acknowledgement} where lane in (select old_lane from {given}) limit 1
