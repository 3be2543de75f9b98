-- SPDX-License-Identifier: GPL-2.0-only OR MIT
-- What readers see: the view for their own SQL, and what fleet/record.c makes a store of.

-- jsonb has no NUL, and a database in SQL_ASCII has no other letters. Such escapes then stay as text.
CREATE FUNCTION parse_fields(fields text) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN fields::jsonb;
EXCEPTION WHEN data_exception OR feature_not_supported OR program_limit_exceeded THEN
    BEGIN
        RETURN replace(replace(replace(fields, E'\\\\', chr(1)), E'\\u', E'\\\\u'), chr(1), E'\\\\')::jsonb;
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        RETURN NULL;
    END;
END $$;

CREATE VIEW events AS
SELECT e.time, n.name AS node, s.name AS session, lpad(to_hex(e.session), 16, '0') AS session_id, e.seq,
    e.type, e.verdict, e.kind >= 32 AS alert, s."group", parse_fields(s.labels) AS labels, e.volume,
    e.subject, parse_fields(e.fields) AS fields
FROM event_rows e JOIN sessions s ON s.id = e.session JOIN nodes n ON n.number = s.node;

CREATE VIEW session_rows AS
SELECT s.id, s.name, n.name AS node, s.started, s.ended, s.status, s.labels,
    '{"roots":[' || array_to_string(s.roots, ',') || ']'
    || coalesce(',' || substr(s.details, 2), ',"labels":' || s.labels || '}', '}') AS details
FROM sessions s JOIN nodes n ON n.number = s.node;

-- How many events a session's numbers say are missing.
CREATE VIEW missing_events AS
SELECT session, greatest(last_seq - events, 0)::bigint AS events FROM event_counts;

-- The changes to one path of a volume up to some time.
CREATE FUNCTION changes_at(in_volume text, path text, until timestamptz) RETURNS SETOF event_rows STABLE
BEGIN ATOMIC
    SELECT * FROM event_rows WHERE left(subject, 200) = left(path, 200) AND subject = path
        AND kind = ANY (file_kinds()) AND counts_as = 'change' AND volume = in_volume AND time <= until;
END;

-- Who on another node had written what a read with no known writer took. The rules are those that
-- store/import.c has for bundles, and a test compares the two.
CREATE FUNCTION inferred_writers(r event_rows) RETURNS TABLE (writer bigint, written bigint) STABLE
BEGIN ATOMIC
    SELECT session, max(nanoseconds_of(time, nanoseconds)) FROM (
        SELECT c.* FROM changes_at(r.volume, r.subject, r.time) c
        WHERE r.op <> 'list' AND c.op NOT IN ('attr', 'unlink') AND c.time >= (
            SELECT coalesce(max(time), '-infinity') FROM changes_at(r.volume, r.subject, r.time)
            WHERE op IN ('create', 'rename', 'link', 'symlink', 'unlink'))
        UNION ALL
        SELECT c.* FROM event_rows c
        WHERE r.op = 'list' AND c.directory = r.directory AND c.counts_as = 'change'
            AND c.volume = r.volume AND c.time <= r.time AND c.op NOT IN ('unlink', 'rmdir')
            AND regexp_replace('./' || c.subject, '/[^/]*$', '') IN (r.subject, './' || r.subject)
            AND NOT EXISTS (SELECT FROM changes_at(r.volume, c.subject, r.time) later
                WHERE later.op IN ('unlink', 'rmdir') AND later.time > c.time)
    ) change WHERE sender_of(id) <> sender_of(r.id) GROUP BY session;
END;

CREATE VIEW unknown_reads AS SELECT * FROM event_rows WHERE counts_as = 'read' AND writer IS NULL;

-- Those that could have taken something that the session wrote.
CREATE FUNCTION unknown_reads_after(of_writer bigint) RETURNS SETOF event_rows STABLE
BEGIN ATOMIC
    WITH change AS (
        SELECT volume, subject, directory, min(time) AS time FROM event_rows
        WHERE session = of_writer AND counts_as = 'change' AND EXISTS (SELECT FROM unknown_reads)
        GROUP BY 1, 2, 3
    )
    SELECT r.* FROM change c, LATERAL (SELECT * FROM unknown_reads r
        WHERE left(r.subject, 200) = left(c.subject, 200) AND r.subject = c.subject
            AND r.volume = c.volume AND r.time >= c.time OFFSET 0) r
    UNION
    SELECT r.* FROM (SELECT DISTINCT directory FROM change) c,
        LATERAL (SELECT * FROM unknown_reads r WHERE r.directory = c.directory OFFSET 0) r;
END;

-- A summed read with each writer that it stands for; see store/co_writers.h.
CREATE VIEW summed_writers AS
SELECT r.event, r.reader, r.time, w.writer, w.written FROM summed_reads r JOIN co_writers w USING (object)
WHERE r.time BETWEEN w.since AND w.until AND w.writer NOT IN (r.reader, r.named)
    AND coalesce(w.kind & r.mask = r.kind, true);

-- The events that name a writer, or may turn out to.
CREATE FUNCTION events_from(of_writer bigint, infers boolean) RETURNS SETOF event_rows STABLE
BEGIN ATOMIC
    SELECT * FROM event_rows WHERE writer = of_writer
    UNION ALL
    SELECT * FROM unknown_reads_after(of_writer) WHERE infers
    UNION ALL
    SELECT e.* FROM (SELECT DISTINCT event, time FROM summed_writers WHERE writer = of_writer) s
        JOIN event_rows e ON e.id = s.event AND e.time = time_of(s.time);
END;

-- The same among one reader's.
CREATE FUNCTION events_between(of_writer bigint, of_reader bigint, infers boolean) RETURNS SETOF event_rows STABLE
BEGIN ATOMIC
    SELECT * FROM event_rows WHERE writer = of_writer AND session = of_reader
    UNION ALL
    SELECT * FROM unknown_reads WHERE session = of_reader AND infers
    UNION ALL
    SELECT e.* FROM (SELECT DISTINCT event, time FROM summed_writers WHERE writer = of_writer AND reader = of_reader) s
        JOIN event_rows e ON e.id = s.event AND e.time = time_of(s.time);
END;

-- The writers to put in a read that does not name them, as [[id, name, written], ...].
CREATE FUNCTION other_writers(r event_rows, wanted bigint) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF r.writer IS NULL THEN
        RETURN (SELECT json_agg(json_build_array(writer, name, written) ORDER BY writer)
            FROM portcullis.inferred_writers(r) JOIN portcullis.sessions ON id = writer);
    END IF;
    RETURN (SELECT json_agg(json_build_array(wanted, (SELECT name FROM portcullis.sessions WHERE id = wanted), at))
        FROM (SELECT max(written) AS at FROM portcullis.summed_writers WHERE event = r.id AND writer = wanted) s
        WHERE at IS NOT NULL);
END $$;

CREATE FUNCTION takings_in(r event_rows, infers boolean)
RETURNS TABLE (writer bigint, written bigint) STABLE
BEGIN ATOMIC
    SELECT coalesce(r.writer, i.writer, 0), coalesce(r.written, i.written, 0) FROM (SELECT) one
        LEFT JOIN (SELECT * FROM inferred_writers(r) WHERE infers AND r.writer IS NULL) i ON true;
END;

-- The rows of a store's table `edges` for a reader, or else for a writer.
CREATE FUNCTION edges(of_reader bigint, of_writer bigint, infers boolean)
RETURNS TABLE (reader bigint, writer bigint, first bigint, written bigint, consumes bigint, foreigns bigint,
    last_foreign_event bigint) STABLE
BEGIN ATOMIC
    SELECT reader, writer, min(first), max(written), sum(consumes)::bigint, sum(foreigns)::bigint,
        max(last_foreign_event)
    FROM (
        SELECT * FROM known_edges WHERE reader = of_reader
        UNION ALL
        SELECT * FROM known_edges WHERE writer = of_writer
        UNION ALL
        SELECT session, writer, nanoseconds_of(time, nanoseconds), written, (type <> 'foreign')::integer,
            (type = 'foreign')::integer, CASE WHEN type = 'foreign' THEN id END
        FROM (
            SELECT id, session, time, nanoseconds, type, t.writer, t.written FROM event_rows r, takings_in(r, infers) t
            WHERE counts_as = 'read' AND session = of_reader AND r.writer IS NULL
            UNION ALL
            SELECT id, session, time, nanoseconds, type, t.writer, t.written
            FROM unknown_reads_after(of_writer) r, inferred_writers(r) t WHERE infers AND t.writer = of_writer
        ) taking
    ) edge GROUP BY reader, writer;
END;

CREATE FUNCTION is_silent(heard timestamptz) RETURNS boolean STABLE
RETURN coalesce(heard < now() - interval '6 seconds', true);

-- A node's role sees only its own.
CREATE FUNCTION status() RETURNS jsonb STABLE SECURITY DEFINER
RETURN (SELECT coalesce(jsonb_agg(jsonb_build_object(
        'node', name, 'silent', is_silent(heard), 'last_heard', nanoseconds_of(heard), 'behind', behind,
        'sent', sent, 'left_out', left_out, 'version', version,
        'orders', (SELECT count(*) FROM orders WHERE node = number_ AND answered IS NULL)) ORDER BY name), '[]')
    FROM (SELECT *, number AS number_ FROM nodes) n
    WHERE role = session_user
        OR role IS NOT NULL AND has_table_privilege(session_user, 'portcullis.event_rows', 'SELECT'));

CREATE VIEW node_states AS
SELECT number, name, first_id(number) + sent AS last_id, is_silent(heard) AS silent, held, role IS NULL AS removed
FROM nodes;
