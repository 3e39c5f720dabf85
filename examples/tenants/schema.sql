create table if not exists invoice (
    tenant text not null default current_setting('app.tenant'),
    order_number bigint not null,
    cents bigint not null
);

create table if not exists audit (
    tenant text not null default current_setting('app.tenant'),
    actor text not null,
    action text not null
);

-- `force` applies the policies to the tables' owner too. A superuser is never bound by them.
alter table invoice enable row level security, force row level security;
drop policy if exists own_rows on invoice;
create policy own_rows on invoice using (tenant = current_setting('app.tenant', true));

alter table audit enable row level security, force row level security;
drop policy if exists own_rows on audit;
create policy own_rows on audit using (tenant = current_setting('app.tenant', true));
