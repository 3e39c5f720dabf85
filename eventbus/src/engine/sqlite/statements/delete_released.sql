delete from eventbus.delayed where id in (select released from {given})
