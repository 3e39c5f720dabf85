update {eventbus.retention}
set pruned_through = $1, pruned_until = case when pruned_until > $2 then pruned_until else $2 end
