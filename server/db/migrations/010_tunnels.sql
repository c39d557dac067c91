create table tunnels (
  id text primary key
);
