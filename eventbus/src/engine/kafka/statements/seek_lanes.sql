update eventbus.lane set cursor = given.new_cursor, token = token + 1, suspect_through = 0
from {given}
where id = given.sought and base = given.old_base
