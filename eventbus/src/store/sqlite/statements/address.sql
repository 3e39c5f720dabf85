(select identity || file from eventbus_meta, pragma_database_list where name = 'main')
