select owner.key, own.id, own.cursor, own.holder, owner.paused
from {eventbus.consumer} as owner join {eventbus.lane} as own on own.consumer = owner.key
where owner.id = $1
