with sessions as (
    select datname, usename from pg_catalog.pg_stat_activity where datid is not null and usesysid is not null
), limits (name, most, free) as (
    select 'max_connections', current_setting('max_connections')::int,
        current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
        - coalesce(current_setting('reserved_connections', true)::int, 0) - (select count(*) from sessions)
    union all
    select 'the role''s CONNECTION LIMIT', rolconnlimit,
        rolconnlimit - (select count(*) from sessions where usename = session_user)
    from pg_catalog.pg_roles where rolname = session_user and rolconnlimit >= 0
    union all
    select 'the database''s CONNECTION LIMIT', datconnlimit,
        datconnlimit - (select count(*) from sessions where sessions.datname = current_database())
    from pg_catalog.pg_database where datname = current_database() and datconnlimit >= 0
)
select name, most::bigint as most, free from limits order by free limit 1
