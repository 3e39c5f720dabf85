-- The holder stays, so that no other node starts before it has finished what it has in hand.
update eventbus.lane set cursor = $2, token = token + 1, suspect_through = 0 where consumer = $1
