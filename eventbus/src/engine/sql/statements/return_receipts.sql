delete from eventbus.receipt where identity in (select returned from {given})
