select session_user::text where not pg_has_role(session_user, $1::name, 'usage')
