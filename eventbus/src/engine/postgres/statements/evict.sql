select pg_terminate_backend(pid) from pg_catalog.pg_stat_activity
where starts_with(application_name, 'eventbus ' || $1)
    and usename = session_user and datname = current_database()
