select 1 from sqlite_master where name = 'eventbus_meta'
