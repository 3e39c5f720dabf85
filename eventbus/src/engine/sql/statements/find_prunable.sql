-- Three bounds on a step of pruning: the slowest cursor, the event before the first young one,
-- and the step's last event.
select
    (select min(cursor) from eventbus.lane where topic is null),
    (select min(position) - 1 from eventbus.log
     where position > $1 and position <= $2 and published_at > statement_timestamp() - $3),
    (select coalesce(max(position), $1) from eventbus.log where position > $1 and position <= $2)
