select count(*) from chosen
