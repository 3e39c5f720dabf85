delete from {eventbus.cancellable} where id = $1 and ($2 is null or $2 = {address})
returning 'true' as answer
