select 1 from pg_catalog.pg_tables where schemaname = $1 and tablename = 'meta'
