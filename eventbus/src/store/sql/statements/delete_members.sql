delete from {eventbus.member} where node in (select gone from {given})
