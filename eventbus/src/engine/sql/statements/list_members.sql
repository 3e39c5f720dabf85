select consumer, node, takes, leaving, expires_at < statement_timestamp()
from eventbus.member join eventbus.node on id = node
