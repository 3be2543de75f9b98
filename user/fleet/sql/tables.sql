-- SPDX-License-Identifier: GPL-2.0-only OR MIT
-- Format 1 of a fleet's database. A node has no right on any of these tables, and calls functions.
-- A time of the type bigint is in nanoseconds, by the clock of the node that tells it.

CREATE SCHEMA portcullis;
SET LOCAL search_path = portcullis, pg_temp;

CREATE TABLE settings (
    format integer NOT NULL,
    max_age interval NOT NULL,
    horizon timestamptz, -- the events before this have expired
    tidied timestamptz NOT NULL
);
INSERT INTO settings VALUES (1, '90 days', NULL, now());

-- The roles that agents log in as. A pool's is shared by machines that name themselves.
CREATE TABLE node_roles (
    role name PRIMARY KEY,
    name text NOT NULL UNIQUE,
    is_pool boolean NOT NULL
);

CREATE TABLE nodes (
    number integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    role name, -- NULL once it has been removed
    key bytea, -- the digest of what its machine proves itself with
    pool text,
    is_barred boolean NOT NULL DEFAULT false, -- from its pool
    store bigint, -- the identity of its store,
    remembers timestamptz, -- and since when it has had that one and its key, and so its own labels
    version text,
    heard timestamptz,
    behind bigint NOT NULL DEFAULT 0,
    sent_late timestamptz, -- when it last sent events that had waited long
    sent bigint NOT NULL DEFAULT 0, -- how many ids its events have used
    left_out bigint NOT NULL DEFAULT 0,
    cursor jsonb, -- how far it has sent its store
    held text, -- its held requests, as JSON
    UNIQUE (role, key)
) WITH (fillfactor = 20);
CREATE INDEX ON nodes (sent_late);

CREATE TABLE sessions (
    id bigint PRIMARY KEY,
    node integer NOT NULL,
    name text NOT NULL,
    started bigint NOT NULL,
    ended bigint,
    status integer,
    labels text CHECK (labels !~ '[^ -\x7f]' AND json_typeof(labels::json) = 'object'), -- printed as it is
    details text, -- of its start; JSON, as are `chain` and each of `roots`
    roots text[] NOT NULL DEFAULT '{}',
    "group" text,
    tainted bigint,
    chain text,
    distrusted_by_node boolean NOT NULL DEFAULT false,
    distrusted_by_operator boolean NOT NULL DEFAULT false
);
CREATE INDEX ON sessions USING hash (name);
CREATE INDEX ON sessions (node) WHERE ended IS NULL;

-- An id is its node's number, and below that the count of the node's events so far. So ids of one node
-- become visible in order, and a follower needs no lock to miss none.
CREATE TABLE event_rows (
    id bigint NOT NULL,
    time timestamptz NOT NULL,
    session bigint NOT NULL,
    seq bigint NOT NULL,
    object bigint,
    writer bigint,
    written bigint,
    directory integer, -- a hash of the one that it lists, or makes a name in
    nanoseconds smallint NOT NULL, -- that `time` has no room for
    kind smallint NOT NULL, -- its bit in pc_kinds
    type text NOT NULL,
    verdict text NOT NULL,
    counts_as text, -- change, read, ignored read, contact or shared contact
    volume text,
    op text,
    subject text COLLATE "C",
    fields text NOT NULL, -- the rest, as the JSON that the node has
    PRIMARY KEY (session, time, seq)
) PARTITION BY RANGE (time);
CREATE INDEX ON event_rows (id);
CREATE INDEX ON event_rows (time);
CREATE INDEX ON event_rows (left(subject, 200), kind) WHERE subject IS NOT NULL;
CREATE INDEX ON event_rows (object) WHERE object IS NOT NULL;
CREATE INDEX ON event_rows (writer, session) WHERE writer IS NOT NULL;
CREATE INDEX ON event_rows (directory) WHERE directory IS NOT NULL;
CREATE INDEX ON event_rows (kind, time) WHERE kind >= 32;
CREATE INDEX ON event_rows (session) WHERE kind >= 32;
CREATE INDEX ON event_rows (session, id) WHERE counts_as = 'read' AND writer IS NULL;

-- The partitions of `event_rows`.
CREATE TABLE weeks (start timestamptz PRIMARY KEY, name name NOT NULL);

-- These are as in a node's store.
CREATE TABLE policies (digest text PRIMARY KEY, document text NOT NULL);
CREATE TABLE volumes (name text NOT NULL, path text NOT NULL, digest bytea PRIMARY KEY);
CREATE TABLE gaps (reason text PRIMARY KEY, noted timestamptz NOT NULL DEFAULT now());
CREATE TABLE contacts (
    session bigint,
    host text,
    first bigint NOT NULL,
    last bigint NOT NULL,
    shared integer NOT NULL,
    PRIMARY KEY (session, host)
);
CREATE INDEX ON contacts (host, shared);
CREATE TABLE known_edges ( -- those whose reads name their writer
    reader bigint,
    writer bigint,
    first bigint NOT NULL,
    written bigint,
    consumes bigint NOT NULL,
    foreigns bigint NOT NULL,
    last_foreign_event bigint,
    PRIMARY KEY (reader, writer)
);
CREATE INDEX ON known_edges (writer);
CREATE TABLE event_counts ( -- `events` includes those that a `lost` event stands for
    session bigint PRIMARY KEY,
    last_seq bigint NOT NULL,
    events numeric NOT NULL
) WITH (fillfactor = 80);
CREATE TABLE co_writers (
    object bigint,
    writer bigint,
    since bigint,
    written bigint NOT NULL,
    until bigint NOT NULL,
    kind bigint,
    PRIMARY KEY (object, writer, since)
);
CREATE INDEX ON co_writers (writer);
CREATE TABLE summed_reads (
    event bigint NOT NULL UNIQUE,
    reader bigint,
    object bigint,
    time bigint NOT NULL,
    named bigint,
    ignored integer,
    kind bigint,
    mask bigint NOT NULL,
    PRIMARY KEY (reader, object, named, ignored)
);
CREATE INDEX ON summed_reads (object);

-- See labels.sql.
CREATE TABLE labels (
    path bytea NOT NULL,
    role text NOT NULL,
    writer bigint,
    tainted boolean NOT NULL DEFAULT false,
    ignored_by bigint NOT NULL DEFAULT 0,
    written bigint,
    node integer, -- that made the row, for this request of this session
    session bigint,
    request bigint,
    began timestamptz NOT NULL,
    settled timestamptz,
    ended timestamptz
);
CREATE INDEX ON labels (path);
CREATE INDEX ON labels (substr(path, 1, length(path) - 16))
    WHERE role IN ('name', 'properties') OR settled IS NULL;
CREATE INDEX ON labels (session) WHERE settled IS NULL;
CREATE INDEX ON labels (ended) WHERE ended IS NOT NULL;

-- The number of each node's last change to the labels, by which it sees what a fail-over has lost.
CREATE TABLE label_counts (node integer PRIMARY KEY, last bigint NOT NULL) WITH (fillfactor = 20);

CREATE TABLE orders (
    number bigint GENERATED ALWAYS AS IDENTITY,
    id bigint PRIMARY KEY,
    node integer NOT NULL,
    session bigint NOT NULL,
    action text NOT NULL,
    details jsonb NOT NULL,
    given_by name NOT NULL,
    given timestamptz NOT NULL DEFAULT now(),
    answered timestamptz,
    answer jsonb
);
CREATE INDEX ON orders (node) WHERE answered IS NULL;

CREATE FUNCTION time_of(nanoseconds bigint) RETURNS timestamptz STABLE
RETURN timestamptz 'epoch' + (nanoseconds / 1000) * interval '1 microsecond';

CREATE FUNCTION nanoseconds_of(t timestamptz, rest integer DEFAULT 0) RETURNS bigint STABLE
RETURN (extract(epoch FROM t) * 1000000)::bigint * 1000 + rest;

CREATE FUNCTION first_id(node integer) RETURNS bigint IMMUTABLE RETURN node::bigint << 38;

CREATE FUNCTION sender_of(id bigint) RETURNS integer IMMUTABLE RETURN (id >> 38)::integer;

CREATE FUNCTION week_of(t timestamptz) RETURNS timestamptz IMMUTABLE
RETURN date_bin('168 hours', t, '2001-01-01 00:00Z');

CREATE FUNCTION file_kinds() RETURNS smallint[] IMMUTABLE RETURN '{5,37}'::smallint[];

CREATE FUNCTION events_in(type text, fields text) RETURNS bigint IMMUTABLE
RETURN CASE WHEN type = 'lost' THEN 1 + coalesce(substring(fields FROM '"count":([0-9]{1,15})')::bigint, 0) ELSE 1 END;

CREATE FUNCTION control_kind() RETURNS smallint IMMUTABLE RETURN 13;

CREATE FUNCTION format_number() RETURNS integer STABLE SECURITY DEFINER
RETURN (SELECT format FROM settings);
