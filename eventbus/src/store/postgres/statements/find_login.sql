select session_user::text as answer
