insert into {eventbus.erased} (identity, erased_at) select identity, {now} from {given} where true
on conflict (identity) do nothing
