update {eventbus.consumer} set rows_revision = rows_revision + 1
where key in (select changed from {given})
