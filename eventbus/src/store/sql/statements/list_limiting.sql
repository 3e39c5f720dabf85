select distinct scope from {eventbus.permit}
where wanted > held
    and case node when '' then at + $1 > {now} else node in (select id from {eventbus.node} where expires_at >= {now}) end
