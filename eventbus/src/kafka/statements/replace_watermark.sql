-- The history is compared, so that a node whose look is out of date changes nothing.
update {eventbus.watermark}
set history = $4, end_offset = $5, verified_through = $6, arrivals = $7, gone = $8
where topic = $1 and number = $2 and coalesce(history, '') = $3
returning 1
