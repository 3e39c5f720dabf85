where position > $1 and position <= $2 and name in (select expired from {given})
