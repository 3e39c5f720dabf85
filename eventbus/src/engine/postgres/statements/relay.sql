-- One message is one transaction, which the server finishes whatever becomes of the node. So a
-- frozen node never holds the relay's lock.
set transaction isolation level read committed;
select * from eventbus.relay({arguments})
