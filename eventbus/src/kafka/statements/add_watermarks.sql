insert into {eventbus.watermark} (topic, number, end_offset)
select topic, number, 0 from {given} where true {in_order}
on conflict (topic, number) do nothing
