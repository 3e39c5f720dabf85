-- Rows beyond the new cursor come again from Kafka. Moving forward drops the retries that it passes.
delete from eventbus.delivery where (lane, position) in (
    select passed.lane, passed.position
    from {given}
    join eventbus.lane as home on home.id = given.sought and home.base = given.old_base
    join eventbus.delivery as passed on passed.lane = home.id
    where passed.position > given.new_cursor or not passed.dead and home.cursor <= given.new_cursor
)
