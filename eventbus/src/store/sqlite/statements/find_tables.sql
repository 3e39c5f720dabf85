select name from sqlite_master where name = 'eventbus_meta'
