-- Null unless the engine's forwarder may already have sent events beyond the cursor.
select min(published_at) from eventbus.log
where position > $1 and (select forwarded_after from eventbus.meta) is not null
