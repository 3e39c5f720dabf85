with chosen as (
    select name, count(*) as events, min(published_at) as oldest from eventbus.outbox group by name
)
