-- One row at most: the key that everything secret is encrypted with, itself encrypted with the operator's key.
create table data_key (
  singleton boolean primary key default true check (singleton),
  wrapped bytea not null
);
