insert into eventbus.watermark (topic, number, end_offset)
select topic, number, end_offset from {given} where true order by ordinal
on conflict (topic, number) do update set end_offset = excluded.end_offset
