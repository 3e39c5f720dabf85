-- The application's own tables, on PostgreSQL and on SQLite.
CREATE TABLE orders (id bigint PRIMARY KEY, cents bigint NOT NULL);
CREATE TABLE effects (id bigint PRIMARY KEY, cents bigint NOT NULL);
