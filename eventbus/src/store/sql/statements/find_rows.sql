select id, consumer, dead from {eventbus.delivery}
where substr(id, 1, 200) in (select substr(wanted, 1, 200) from {given})
