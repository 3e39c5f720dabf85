update {eventbus.consumer} set seek_cursor = $2, seek_skips = $3 where key = $1
