select * from chosen order by position desc limit $11
