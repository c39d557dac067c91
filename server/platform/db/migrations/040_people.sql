-- Whoever has signed in through the identity provider. A person is locked before their tokens, and is never deleted.
create table people (
  id text collate "C" primary key,
  issuer text not null,
  subject text not null,
  -- What others see and type. The first sign-in chooses it, and it identifies nobody to the provider.
  name text collate "C" not null unique,
  email text not null default '',
  -- As the provider last gave them.
  groups text[] not null default '{}',
  -- Past this time the person has no rights, until the provider vouches for them again.
  confirmed_until timestamptz not null,
  created_at timestamptz not null default now(),
  signed_in_at timestamptz not null default now(),
  disabled_at timestamptz,
  unique (issuer, subject)
);

create table teams (
  name text collate "C" primary key,
  -- Whoever is in one of these groups of the provider's is a member.
  groups text[] not null default '{}',
  created_at timestamptz not null default now()
);

-- The members that were added by name.
create table team_members (
  person_id text collate "C" not null references people,
  team text collate "C" not null references teams on delete cascade,
  primary key (person_id, team)
);

-- A team's role in a pool, on the workspaces that match a pattern or, with neither, everywhere.
create table grants (
  id text collate "C" primary key,
  team text collate "C" not null references teams on delete cascade,
  role text not null check (role in ('viewer', 'planner', 'operator', 'admin')),
  -- A later pool of the same name may be another team's.
  pool text collate "C" references pools on delete cascade,
  workspace text collate "C",
  created_by text not null,
  created_at timestamptz not null default now(),
  check (num_nonnulls(pool, workspace) < 2)
);

create unique index grants_unique on grants (team, role, coalesce(pool, ''), coalesce(workspace, ''));

-- Lets a job elsewhere trade its OIDC token for a short-lived one of this server's.
create table trust_rules (
  id text collate "C" primary key,
  name text collate "C" not null unique,
  issuer text not null,
  audience text not null check (audience <> ''),
  subject text not null check (subject <> ''),
  -- The other claims that must match, by name.
  claims jsonb not null default '{}',
  -- The issuer's public keys, for one whose discovery document the server cannot read.
  jwks text,
  -- These five are what its tokens get.
  role text not null check (role in ('viewer', 'planner', 'operator', 'admin')),
  pools text[],
  workspaces text[],
  creator_ids text[] not null,
  lifetime_ms integer not null check (lifetime_ms > 0),
  created_by text not null,
  created_at timestamptz not null default now()
);

alter table tokens
  -- Its role, pools and workspaces are then only limits on what the person's teams have been granted.
  add person_id text collate "C" references people,
  -- The rule may have been deleted.
  add trust_rule_id text collate "C",
  -- Patterns of names. With them it reaches only the matching workspaces of its pools, and nothing else there.
  add workspaces text[] check (cardinality(workspaces) > 0),
  -- The users who have had a hand in making it. It is empty for the tokens that were stored before.
  add creator_ids text[] not null default '{}',
  -- Who it counts as.
  add user_id text collate "C" not null generated always as (coalesce(person_id, trust_rule_id, root_id, id)) stored,
  drop constraint tokens_origin_check,
  add constraint tokens_origin_check check (origin in ('admin', 'dev', 'built-in', 'machine', 'person', 'trust-rule'));

create index tokens_by_person on tokens (person_id) where person_id is not null;
create index tokens_by_trust_rule on tokens (trust_rule_id) where trust_rule_id is not null;
create unique index tokens_of_people on tokens (person_id) where origin = 'person' and revoked_at is null;

-- The workspace of a plan or an apply, until that is deleted: a later one of the same name may be another team's.
alter table jobs add workspace text collate "C";
update jobs j set workspace = p.workspace from plans p where j.id = p.id;
update jobs j set workspace = p.workspace from plans p where j.id = coalesce(p.apply_id, p.last_apply_id);
update jobs j set workspace = a.workspace from applies a where j.id = a.id;

create index jobs_of_workspace on jobs (workspace) where workspace is not null;

-- Set if all of their jobs are of this one workspace.
alter table pipelines add workspace text collate "C";
alter table schedules add workspace text collate "C";
update schedules s set workspace = j.workspace from jobs j where cardinality(s.spec_ids) = 1 and j.id = s.last_job_ids[1];

-- The names of the teams that a person is in, by name or by group.
create or replace function list_teams(person text) returns text[] language plpgsql stable strict as $$
begin
  return array(
    select t.name from teams t
    where t.groups && (select p.groups from people p where p.id = person)
      or t.name in (select m.team from team_members m where m.person_id = person)
    order by t.name
  );
end
$$;

-- What authentication needs to know of a token's person. It is strict, so any other token costs no call.
create or replace function read_person(person text) returns jsonb language plpgsql stable strict as $$
declare
  own_teams text[] := list_teams(person);
begin
  return (
    select jsonb_build_object(
      'name', p.name,
      'isDisabled', p.disabled_at is not null,
      'isConfirmed', p.confirmed_until > now(),
      'rights', array(
        select jsonb_build_object('role', g.role, 'pool', g.pool, 'patterns', array_remove(array[g.workspace], null))
        from grants g where g.team = any(own_teams) order by g.id
      )
    )
    from people p where p.id = person
  );
end
$$;
