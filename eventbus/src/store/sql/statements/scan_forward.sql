select * from chosen order by position limit $11
