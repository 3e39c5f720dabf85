-- A real service would use its own migrations. The lock lets several processes start at once.
select pg_advisory_xact_lock(1);
set local client_min_messages = warning;

create table if not exists public.shop_order (
    id bigint primary key,
    cents bigint not null,
    paid boolean not null default false
);
create table if not exists public.shop_invoice (
    number bigint generated always as identity primary key,
    order_id bigint not null references shop_order,
    cents bigint not null
);

insert into shop_order (id, cents) select id, id * 1250 from generate_series(1, 9) as id
on conflict do nothing;
