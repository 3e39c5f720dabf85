create table account (id int primary key, orders bigint not null default 0);
create table placed_order (
    serial bigint not null,
    transaction bigint not null,
    account int not null,
    sequence bigint not null,
    payee int not null,
    cents bigint not null
);

create table balance (account int primary key, cents bigint not null default 0);
-- An entry is numbered while its account's balance is locked, so in the order of booking.
create table booking (
    entry bigint generated always as identity,
    serial bigint not null,
    account int not null,
    cents bigint not null
);
create table outcome (entry bigint generated always as identity, serial bigint not null, outcome text not null);
