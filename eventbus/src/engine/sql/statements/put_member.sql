insert into eventbus.member (consumer, node, takes) values ($1, $2, $3)
on conflict (consumer, node) do nothing
