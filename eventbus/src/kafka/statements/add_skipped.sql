insert into {eventbus.skipped} as counted (consumer, topic, reason, records)
select consumer, topic, reason, records from {given} where true {in_order}
on conflict (consumer, topic, reason) do update set records = counted.records + excluded.records
