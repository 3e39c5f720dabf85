select
    (select position from eventbus.head),
    revision,
    exists (select 1 from eventbus.node where expires_at < statement_timestamp()),
    (select min(due_at) from eventbus.delayed),
    statement_timestamp()
from eventbus.meta
