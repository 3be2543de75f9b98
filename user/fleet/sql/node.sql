-- SPDX-License-Identifier: GPL-2.0-only OR MIT
-- What a node may do to the record. Each function takes the machine's key, and finds the node by that and
-- by the role that has logged in, so no argument can name another. roles.sql makes them SECURITY DEFINER.

CREATE FUNCTION find_node(machine text) RETURNS integer LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_number integer := (SELECT number FROM nodes WHERE role = session_user AND key = sha256(machine::bytea));
BEGIN
    IF found_number IS NULL THEN
        RAISE 'this node has been removed, or another machine has begun to use its URI; '
            'give each its own, or make a pool';
    END IF;
    RETURN found_number;
END $$;

-- A machine is known by its key, even after its pool has been made anew. A name that is taken gets a number, so that a
-- machine which has lost its key can come back.
CREATE FUNCTION join_pool(machine text, wanted text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    its_pool text := (SELECT name FROM node_roles WHERE role = session_user);
    tries integer := 1;
BEGIN
    IF EXISTS (SELECT FROM nodes WHERE pool = its_pool AND key = sha256(machine::bytea) AND is_barred) THEN
        RAISE 'this node has been removed from its pool; to let it join as a new one, delete fleet/key in its state';
    END IF;
    UPDATE nodes SET role = session_user WHERE pool = its_pool AND key = sha256(machine::bytea) AND role IS NULL;
    wanted := left(regexp_replace(wanted, '[^A-Za-z0-9._-]', '_', 'g'), 200);
    WHILE NOT EXISTS (SELECT FROM nodes WHERE role = session_user AND key = sha256(machine::bytea)) LOOP
        INSERT INTO nodes (name, role, key, pool)
        SELECT name, session_user, sha256(machine::bytea), its_pool
        FROM (SELECT wanted || CASE WHEN tries > 1 THEN '~' || tries ELSE '' END AS name) choice
        WHERE NOT EXISTS (SELECT FROM nodes WHERE nodes.name = choice.name) ON CONFLICT DO NOTHING;
        tries := tries + 1;
    END LOOP;
END $$;

CREATE FUNCTION node_greet(machine text, wanted_name text, its_version text, its_store bigint)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    in_pool boolean := (SELECT is_pool FROM node_roles WHERE role = session_user);
    me integer;
BEGIN
    IF in_pool IS NULL THEN
        RAISE 'the role % is no node''s; an agent needs the URI that ''portcullis fleet add-node'' prints',
            session_user;
    ELSIF in_pool THEN
        PERFORM join_pool(machine, wanted_name);
    ELSIF EXISTS (SELECT FROM nodes WHERE role = session_user AND key <> sha256(machine::bytea) AND NOT is_silent(heard))
    THEN
        RAISE 'another machine is using this URI; give each its own, or make a pool';
    ELSE
        UPDATE nodes SET key = sha256(machine::bytea), store = NULL, heard = now()
        WHERE role = session_user AND key IS DISTINCT FROM sha256(machine::bytea);
    END IF;
    me := find_node(machine);
    UPDATE nodes SET version = left(its_version, 40), store = its_store,
        remembers = CASE WHEN store = its_store THEN remembers ELSE now() END
    WHERE number = me;
    RETURN (SELECT jsonb_build_object('name', name, 'number', number, 'cursor', cursor, 'sent', sent,
            'last_change', (SELECT last FROM label_counts WHERE node = number))
        FROM nodes WHERE number = me);
END $$;

CREATE FUNCTION add_volume(its_name text, its_path text) RETURNS void
BEGIN ATOMIC
    INSERT INTO volumes
    VALUES (its_name, its_path, sha256(convert_to(json_build_array(its_name, its_path)::text, 'UTF8')))
    ON CONFLICT DO NOTHING;
END;

-- A session belongs to the node that tells of it first. What is known of it can grow, but not change.
CREATE FUNCTION note_session(me integer, fact jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    new_roots text[] := ARRAY(SELECT jsonb_array_elements_text(fact->'roots'));
BEGIN
    INSERT INTO sessions (id, node, name, started, labels, "group")
    VALUES ((fact->'id')::bigint, me, fact->>'name', (fact->'time')::bigint, fact->>'labels', fact->>'group')
    ON CONFLICT DO NOTHING;
    IF NOT fact ?| '{roots,ends,chain,distrusted}' THEN
        RETURN;
    END IF;
    UPDATE sessions SET
        started = CASE WHEN details IS NULL AND fact ? 'details' THEN (fact->'time')::bigint ELSE started END,
        details = coalesce(details, fact->>'details'),
        roots = new_roots || ARRAY(SELECT root FROM unnest(roots) root WHERE root <> ALL (new_roots)),
        status = CASE WHEN ended IS NULL THEN (fact->>'status')::integer ELSE status END,
        ended = coalesce(ended, CASE WHEN fact ? 'ends' THEN (fact->'time')::bigint END),
        tainted = coalesce(tainted, (fact->>'tainted')::bigint),
        chain = coalesce(chain, fact->>'chain'),
        distrusted_by_node = coalesce((fact->'distrusted')::boolean, distrusted_by_node)
    WHERE id = (fact->'id')::bigint AND node = me;
    INSERT INTO policies SELECT 'sha256:' || encode(sha256(convert_to(fact->>'policy', 'UTF8')), 'hex'), fact->>'policy'
    WHERE fact ? 'policy' ON CONFLICT DO NOTHING;
    PERFORM add_volume(volume->>'name', volume->>'path') FROM jsonb_array_elements(fact->'volumes') volume;
END $$;

-- Unlike CREATE TABLE ... PARTITION OF, this waits for no reader and no other node's events.
CREATE FUNCTION add_week(week timestamptz) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    its_name name := 'event_rows_' || to_char(week AT TIME ZONE 'UTC', 'YYYYMMDD');
BEGIN
    LOCK TABLE ONLY event_rows IN SHARE UPDATE EXCLUSIVE MODE;
    INSERT INTO weeks VALUES (week, its_name) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        EXECUTE format('CREATE TABLE %I (LIKE event_rows)', its_name);
        EXECUTE format('ALTER TABLE event_rows ATTACH PARTITION %I FOR VALUES FROM (%L) TO (%L)',
            its_name, week, week + interval '168 hours');
    END IF;
END $$;

CREATE FUNCTION note_summed_reads(me integer, base bigint, metadata jsonb) RETURNS void
BEGIN ATOMIC
    INSERT INTO summed_reads
    SELECT base + r.place, r.reader, r.object, r.time, r.named, r.ignored, r.kind, r.mask
    FROM jsonb_to_recordset(metadata->'summed_reads')
        AS r (place integer, reader bigint, object bigint, time bigint, named bigint, ignored integer,
            kind bigint, mask bigint)
    JOIN sessions s ON s.id = r.reader AND s.node = me ON CONFLICT DO NOTHING;
    INSERT INTO co_writers AS old
    SELECT w.object, w.writer, w.since, max(w.written), max(w.until), max(w.kind)
    FROM jsonb_to_recordset(metadata->'co_writers')
        AS w (object bigint, writer bigint, since bigint, written bigint, until bigint, kind bigint)
    WHERE NOT EXISTS (SELECT FROM sessions WHERE id = w.writer AND node <> me) GROUP BY 1, 2, 3
    ON CONFLICT (object, writer, since) DO UPDATE SET written = greatest(old.written, excluded.written),
        until = CASE WHEN old.until < nanoseconds_of(now()) THEN old.until
            WHEN excluded.until >= (SELECT max(time) FROM summed_reads WHERE object = old.object AND event <= base)
            THEN excluded.until ELSE old.until END;
END;

-- Adds a batch of events, given column by column, and moves the node's cursor in the same transaction.
-- It leaves out those that are too old or far in the future, and those of another node's sessions.
CREATE FUNCTION node_send(machine text, metadata jsonb, times timestamptz[], nanoseconds_ smallint[], sessions_ bigint[],
    seqs bigint[], kinds smallint[], types text[], verdicts text[], objects bigint[], writers bigint[],
    writtens bigint[], directories integer[], counts_as_ text[], volumes_ text[], ops text[], subjects text[],
    fields_ text[])
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    me integer := find_node(machine);
    oldest timestamptz := (SELECT greatest(week_of(now() - max_age), horizon) FROM settings);
    newest timestamptz := now() + interval '1 year';
    base bigint;
    own bigint[];
    refused bigint;
BEGIN
    SELECT first_id(me) + sent INTO base FROM nodes WHERE number = me FOR NO KEY UPDATE;
    PERFORM add_week(week)
    FROM (SELECT DISTINCT week_of(t) AS week FROM unnest(times) t WHERE t BETWEEN oldest AND newest) needed
    WHERE week NOT IN (SELECT start FROM weeks);
    PERFORM note_session(me, fact) FROM jsonb_array_elements(metadata->'sessions') fact;
    own := ARRAY(SELECT id FROM sessions WHERE id = ANY (ARRAY(SELECT DISTINCT unnest(sessions_))) AND node = me);

    WITH added AS (
        INSERT INTO event_rows SELECT * FROM (
            SELECT base + generate_series(1, cardinality(times)), unnest(times) AS time, unnest(sessions_) AS session,
                unnest(seqs), unnest(objects), unnest(writers), unnest(writtens), unnest(directories),
                unnest(nanoseconds_), unnest(kinds), unnest(types), unnest(verdicts), unnest(counts_as_),
                unnest(volumes_), unnest(ops), unnest(subjects), unnest(fields_)
        ) e WHERE time BETWEEN oldest AND newest AND session = ANY (own) ON CONFLICT DO NOTHING
        RETURNING id, session, time, nanoseconds, type, writer, written, counts_as, seq, events_in(type, fields)
    ), counted AS (
        INSERT INTO event_counts AS old SELECT session, max(seq), sum(events_in) FROM added GROUP BY 1
        ON CONFLICT (session) DO UPDATE
        SET last_seq = greatest(old.last_seq, excluded.last_seq), events = old.events + excluded.events
    )
    INSERT INTO known_edges AS old
    SELECT session, writer, min(nanoseconds_of(time, nanoseconds)), max(written),
        count(*) FILTER (WHERE type <> 'foreign'), count(*) FILTER (WHERE type = 'foreign'),
        max(id) FILTER (WHERE type = 'foreign')
    FROM added WHERE counts_as = 'read' AND writer IS NOT NULL GROUP BY 1, 2
    ON CONFLICT (reader, writer) DO UPDATE SET first = least(old.first, excluded.first),
        written = greatest(old.written, excluded.written), consumes = old.consumes + excluded.consumes,
        foreigns = old.foreigns + excluded.foreigns,
        last_foreign_event = greatest(old.last_foreign_event, excluded.last_foreign_event);

    INSERT INTO contacts AS old
    SELECT session, left(host, 400), nanoseconds_of(min(time), min(rest)), nanoseconds_of(max(time), max(rest)),
        max((counts = 'shared contact')::integer)
    FROM (SELECT unnest(sessions_) AS session, unnest(subjects) AS host, unnest(times) AS time,
        unnest(nanoseconds_) AS rest, unnest(counts_as_) AS counts) e
    WHERE counts IN ('contact', 'shared contact') AND session = ANY (own) GROUP BY 1, 2
    ON CONFLICT (session, host) DO UPDATE SET first = least(old.first, excluded.first),
        last = greatest(old.last, excluded.last), shared = greatest(old.shared, excluded.shared);
    PERFORM add_volume(volume, volume) FROM (SELECT DISTINCT unnest(volumes_) AS volume) used
    WHERE volume IS NOT NULL AND volume NOT IN (SELECT name FROM volumes);
    PERFORM note_summed_reads(me, base, metadata) WHERE metadata ? 'summed_reads';

    SELECT count(*) INTO refused FROM (SELECT unnest(times) AS time, unnest(sessions_) AS session) e
    WHERE time NOT BETWEEN oldest AND newest OR session <> ALL (own);
    UPDATE nodes SET sent = sent + cardinality(times), left_out = left_out + refused, cursor = metadata->'cursor',
        behind = (metadata->'behind')::bigint, heard = now(),
        sent_late = CASE WHEN times[1] < now() - interval '30 seconds' THEN now() ELSE sent_late END
    WHERE number = me;
    RETURN jsonb_build_object('left_out', refused, 'before', base - first_id(me));
END $$;

CREATE FUNCTION node_note_gap(machine text, what text) RETURNS void
BEGIN ATOMIC
    INSERT INTO gaps SELECT 'the node ' || name || ' ' || left(what, 500) FROM nodes WHERE number = find_node(machine)
    ON CONFLICT DO NOTHING;
END;

-- What another node's kernel needs to judge a writer, and its events to name it.
CREATE FUNCTION describe_writer(writer bigint, is_tainted boolean, written bigint) RETURNS jsonb STABLE
RETURN jsonb_build_object('id', writer, 'tainted', is_tainted, 'written', written) || coalesce((
    SELECT jsonb_build_object('name', s.name, 'node', n.name, 'group', s."group",
        'distrusted', s.distrusted_by_node OR s.distrusted_by_operator, 'chain', s.chain)
    FROM sessions s JOIN nodes n ON n.number = s.node WHERE s.id = writer), '{}');

-- The other nodes' writers of what this one's live sessions have read, among its events from one count to another.
-- If those reads are many, `reached` says how far it has looked.
CREATE FUNCTION node_find_writers(machine text, after bigint, last bigint) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    me integer := find_node(machine);
    reads event_rows[] := ARRAY(
        SELECT r::event_rows FROM sessions reader, LATERAL (SELECT * FROM unknown_reads WHERE session = reader.id
            AND id > first_id(me) + after AND id <= first_id(me) + last ORDER BY id LIMIT 500) r
        WHERE reader.node = me AND reader.ended IS NULL ORDER BY r.id LIMIT 500);
BEGIN
    RETURN jsonb_build_object('reached', coalesce((reads[500]).id - first_id(me), last), 'found', (
        SELECT jsonb_agg(jsonb_build_object('id', r.id, 'session', r.session, 'fields', r.fields,
            'writer', describe_writer(i.writer, coalesce(w.tainted <= i.written, false), i.written)) ORDER BY r.id)
        FROM unnest(reads) r, inferred_writers(r) i JOIN sessions w ON w.id = i.writer));
END $$;

-- Whichever node asks first in an hour does this. If a reader is in the way, the next hour's does.
CREATE FUNCTION node_tidy(machine text) RETURNS void LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
DECLARE
    oldest timestamptz;
    week weeks;
BEGIN
    PERFORM find_node(machine);
    SELECT week_of(now() - max_age) INTO oldest FROM settings WHERE tidied < now() - interval '1 hour'
    FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    UPDATE settings SET tidied = now();
    DELETE FROM labels WHERE ended < now() - interval '1 hour';
    DELETE FROM orders WHERE answered < oldest;
    DELETE FROM gaps WHERE noted < oldest;
    UPDATE nodes SET role = NULL WHERE heard < oldest AND role IN (SELECT role FROM node_roles WHERE is_pool);
    IF NOT EXISTS (SELECT FROM weeks WHERE start < oldest) THEN
        RETURN;
    END IF;
    BEGIN
        DELETE FROM labels WHERE role = 'replaced' AND settled < oldest;
        DELETE FROM contacts WHERE last < nanoseconds_of(oldest);
        DELETE FROM summed_reads WHERE time < nanoseconds_of(oldest);
        DELETE FROM co_writers WHERE until < nanoseconds_of(oldest);
        DELETE FROM sessions WHERE coalesce(ended, started) < nanoseconds_of(oldest)
            AND (ended IS NOT NULL OR node IN (SELECT number FROM nodes WHERE role IS NULL))
            AND NOT EXISTS (SELECT FROM event_rows WHERE session = sessions.id AND time >= oldest)
            AND NOT EXISTS (SELECT FROM labels WHERE writer = sessions.id)
            AND NOT EXISTS (SELECT FROM co_writers WHERE writer = sessions.id);
        DELETE FROM known_edges WHERE first < nanoseconds_of(oldest)
            AND NOT EXISTS (SELECT FROM event_rows WHERE session = reader AND time >= oldest);
        DELETE FROM event_counts WHERE NOT EXISTS (SELECT FROM sessions WHERE id = session);
        UPDATE event_counts c SET events = (
            SELECT coalesce(sum(events_in(type, fields)), 0) FROM event_rows WHERE session = c.session AND time >= oldest)
        WHERE EXISTS (SELECT FROM event_rows WHERE session = c.session AND time < oldest);
        UPDATE settings SET horizon = oldest;
        FOR week IN DELETE FROM weeks WHERE start < oldest RETURNING * LOOP
            EXECUTE format('DROP TABLE %I', week.name);
        END LOOP;
    EXCEPTION WHEN lock_not_available THEN
        NULL;
    END;
END $$;
