select '' as answer where current_setting('application_name') = 'eventbus ' || $1
