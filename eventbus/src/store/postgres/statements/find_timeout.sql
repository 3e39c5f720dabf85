select string_agg(name || ' = ' || current_setting(name), ', ') from pg_catalog.pg_settings
where case when name in ('idle_in_transaction_session_timeout', 'transaction_timeout') then setting::bigint end
    between 1 and
