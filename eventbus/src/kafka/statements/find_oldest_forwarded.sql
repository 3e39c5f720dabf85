-- Null unless a forwarder may already have sent events beyond the cursor. With $2, one has.
select min(published_at) from {eventbus.log}
where position > $1 and ($2 or (select forwarded_after from {eventbus.meta}) is not null)
