-- The setting lasts as long as the transaction that a handler was lent. It spares that transaction
-- a read of the table, which under serializable isolation would conflict with the other workers.
select 1 where case
    when current_setting('eventbus_outbox.lent', true) = 'on' then true
    else exists (select 1 from eventbus.acknowledgement where lane = $1 and position = $2)
end
