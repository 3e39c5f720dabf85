delete from eventbus.delayed where id = $1 returning id
