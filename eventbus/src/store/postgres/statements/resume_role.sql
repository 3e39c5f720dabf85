select set_config('eventbus_outbox.handler_role',
        coalesce(nullif(current_setting('eventbus_outbox.handler_role', true), ''), current_setting('role')), true)
    || set_config('role',
        coalesce(nullif(current_setting('eventbus_outbox.role', true), ''), current_setting('role')), true) as answer
