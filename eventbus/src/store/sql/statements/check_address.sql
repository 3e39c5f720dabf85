select '' as answer where $1 = {address}
