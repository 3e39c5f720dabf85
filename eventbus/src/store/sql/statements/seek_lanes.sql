-- The holder stays, so that no other node starts before it has finished what it has in hand.
update {eventbus.lane} set cursor = given.new_cursor, token = token + 1, suspect_through = 0,
    began_at = case when began_at > given.new_cursor - base then given.new_cursor - base else began_at end
from {given}
where id = given.sought
