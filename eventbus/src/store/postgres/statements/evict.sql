select pg_terminate_backend(pid) from pg_catalog.pg_stat_activity
where starts_with(application_name, 'eventbus ' || $1)
    and pg_has_role(session_user, usesysid, 'usage') and datname = current_database()
