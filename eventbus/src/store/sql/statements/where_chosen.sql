where position in (select place from {given}) and id in (select chosen from {given})
