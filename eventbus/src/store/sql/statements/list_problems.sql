select problems from {eventbus.presence} as presence join {eventbus.node} as live on live.id = presence.node
where live.expires_at > {now}
