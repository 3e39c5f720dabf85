insert into {eventbus.unforwarded} as held (name, after_position, through_position)
select name, after_position, through_position from {given} where true {in_order}
on conflict (name) do update set
    after_position = case when excluded.after_position < held.after_position
        then excluded.after_position else held.after_position end,
    through_position = case when excluded.through_position > held.through_position
        then excluded.through_position else held.through_position end
