delete from {eventbus.lane} where private_to in (select gone from {given}) returning id
