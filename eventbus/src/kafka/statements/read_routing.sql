-- How the topic's consumers order its events, and how those that they have yet to pass were spread.
with reader as (
    select ordering from {eventbus.consumer} where key in (select consumer from {eventbus.lane} where topic = $1)
)
select exists (select 1 from reader where ordering = 'fifo') as fifo,
    exists (select 1 from reader where ordering = 'keyed') as keyed,
    (select partitions from {eventbus.forwarded} where topic = $1 order by id desc limit 1) as partitions,
    (select written_at from {eventbus.forwarded} where topic = $1 order by id limit 1) as oldest,
    {now} as now
