-- SQLite's publishers append straight to the log.
with chosen as (select null as name, 0 as events, null as oldest)
