-- SPDX-License-Identifier: GPL-2.0-only OR MIT
-- Who wrote what lies behind a URL. The three rules of bpf/file/url.h hold here too, by this server's clock:
-- a row counts from before its request goes on, `ended` is set only for rows that were `settled` before
-- that request `began`, and an ended row still counts for a read that had begun by then.
--
-- A path is 16 bytes of digest for its server and for each name, so that a node can ask only about paths that it
-- knows. A row with a writer has one of these roles:
--
--     content, properties   of the path itself
--     directory             it was made as one
--     tree                  of whatever is below it, as after a MOVE
--     name                  of its name in the directory above
--
-- A row with none says what is known: `whole`, that all its content is from sessions; `made`, the same for the
-- names in it; and `replaced`, that nothing from before is left.

CREATE FUNCTION levels_of(path bytea) RETURNS SETOF bytea IMMUTABLE
BEGIN ATOMIC
    SELECT substr(path, 1, len) FROM generate_series(16, length(path), 16) len;
END;

CREATE FUNCTION labels_below(top bytea) RETURNS SETOF labels STABLE
BEGIN ATOMIC
    SELECT * FROM labels WHERE path > top AND path < top || decode(repeat('ff', 17), 'hex');
END;

-- The rows that a read of the path itself takes, and the trees above it.
CREATE FUNCTION labels_at(at bytea) RETURNS SETOF labels STABLE
BEGIN ATOMIC
    SELECT * FROM labels WHERE path = ANY (ARRAY(SELECT levels_of(at))) AND (path = at OR role = 'tree');
END;

CREATE FUNCTION labels_in(directory bytea) RETURNS SETOF labels STABLE
BEGIN ATOMIC
    SELECT * FROM labels
    WHERE substr(path, 1, length(path) - 16) = directory AND (role IN ('name', 'properties') OR settled IS NULL);
END;

-- The rows that a request adds, as a `change` describes it.
CREATE FUNCTION labels_of(me integer, change jsonb, since timestamptz) RETURNS SETOF labels STABLE
BEGIN ATOMIC
    SELECT path, role, coalesce(writer, (change->'session')::bigint), coalesce(tainted, (change->'tainted')::boolean),
        CASE WHEN path = target AND role IN ('name', 'properties') THEN (change->'ignored_by')::bigint ELSE 0 END,
        (change->'time')::bigint, me, (change->'session')::bigint, (change->'request')::bigint, since,
        NULL::timestamptz, NULL::timestamptz
    FROM decode(change->>'path', 'hex') target, decode(change->>'source', 'hex') source, LATERAL (
        SELECT target AS path, role, NULL::bigint AS writer, NULL::boolean AS tainted
        FROM jsonb_array_elements_text(change->'roles') role
        UNION
        SELECT level, 'name', NULL, NULL FROM levels_of(target) level
        WHERE change ? 'names' AND length(level) > 16 * ((change->'top')::integer + 1) AND NOT EXISTS (
            SELECT FROM labels WHERE path = level AND role = 'name' AND settled IS NOT NULL AND ended IS NULL OFFSET 0)
        UNION
        SELECT target, carried, writer, tainted
        FROM (SELECT * FROM labels_at(source) WHERE role <> 'name' UNION ALL SELECT * FROM labels_below(source)) l,
            unnest(ARRAY[CASE WHEN role = 'properties' THEN role WHEN change ? 'directory' THEN 'directory'
                ELSE 'content' END, 'tree']) carried
        WHERE source IS NOT NULL AND writer IS NOT NULL AND coalesce(ended >= since, true)
    ) added;
END;

CREATE FUNCTION add_mark(at bytea, its_role text, since timestamptz) RETURNS void
BEGIN ATOMIC
    INSERT INTO labels (path, role, began, settled) VALUES (at, its_role, since, clock_timestamp());
END;

-- Nothing is left of what was at the path before the request. A request whose session has ended is over too.
CREATE FUNCTION clear_labels(change jsonb, since timestamptz) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    target bytea := decode(change->>'path', 'hex');
    source bytea := decode(change->>'source', 'hex');
    is_known boolean := source IS NULL OR EXISTS (
        SELECT FROM labels WHERE path = source AND role = 'whole' AND coalesce(ended >= since, true));
BEGIN
    -- To S3, `name/` is another key than `name`.
    IF change ? 'directory' AND EXISTS (SELECT FROM labels WHERE path = target AND role = 'content' AND ended IS NULL)
        OR NOT (change ? 'removes' OR change->'roles' <> '[]') THEN
        RETURN;
    END IF;
    UPDATE labels l SET ended = clock_timestamp(), settled = coalesce(settled, clock_timestamp())
    WHERE path = target AND ended IS NULL AND (change ? 'removes' OR role IN ('content', 'whole', 'replaced'))
        AND coalesce(settled, (SELECT time_of(s.ended) FROM sessions s WHERE s.id = l.session)) < since;
    PERFORM add_mark(target, 'replaced', since);
    PERFORM add_mark(target, 'whole', since) WHERE is_known AND NOT change ? 'removes';
    PERFORM add_mark(target, 'made', since) WHERE change ? 'makes_directory';
END $$;

-- `step` is begin, taint, fail or finish. Returns this server's time.
CREATE FUNCTION node_change_labels(machine text, change jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    me integer := find_node(machine);
    own bigint := change->'session';
    its_request bigint := change->'request';
    step text := change->>'step';
    since timestamptz := least(time_of((change->'since')::bigint), now());
BEGIN
    PERFORM note_session(me, change->'about')
    WHERE NOT EXISTS (SELECT FROM sessions WHERE id = own AND (chain IS NOT NULL OR NOT change->'about' ? 'chain'));
    IF NOT EXISTS (SELECT FROM sessions WHERE id = own AND node = me) THEN
        RAISE 'the session is not this node''s';
    END IF;
    UPDATE labels SET tainted = true
    WHERE (change->'tainted')::boolean AND session = own AND settled IS NULL AND writer = own AND NOT tainted;
    INSERT INTO labels SELECT * FROM labels_of(me, change, since) n
    WHERE step IN ('begin', 'finish') AND NOT EXISTS (SELECT FROM labels WHERE session = own AND settled IS NULL
        AND (request, path, role, writer, tainted) = (its_request, n.path, n.role, n.writer, n.tainted));
    UPDATE labels SET settled = clock_timestamp(), written = (change->'time')::bigint,
        ended = CASE WHEN step = 'fail' THEN clock_timestamp() END
    WHERE step IN ('fail', 'finish') AND session = own AND settled IS NULL AND request = its_request;
    PERFORM clear_labels(change, since) WHERE step = 'finish' AND change ? 'whole';
    INSERT INTO label_counts AS old VALUES (me, (change->'number')::bigint)
    ON CONFLICT (node) DO UPDATE SET last = greatest(old.last, excluded.last);
    RETURN jsonb_build_object('now', nanoseconds_of(clock_timestamp()));
END $$;

-- A node has its own rows in its kernel, but for those that a COPY or a MOVE has brought along.
-- Of a writer's rows, the newest speaks for all.
CREATE FUNCTION read_labels(me integer, target bytea, lists text, since timestamptz)
RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (WITH found AS MATERIALIZED (
        SELECT * FROM (
            SELECT *, false AS is_below FROM labels_at(target) WHERE role <> 'name'
            UNION ALL SELECT *, true FROM labels_in(target) WHERE lists = 'names'
            UNION ALL SELECT *, true FROM labels_below(target) WHERE lists = 'all'
        ) l WHERE coalesce(ended >= since, true)
    ), marks AS (
        SELECT max(began) FILTER (WHERE role = 'replaced' AND settled < since AND NOT is_below) AS replaced,
            bool_or(role = 'whole' AND ended IS NULL AND NOT is_below) AS whole,
            bool_or(role = 'made' AND ended IS NULL AND NOT is_below) AS made,
            bool_or(is_below) AS has_names,
            max(coalesce(settled, now())) FILTER (WHERE NOT is_below AND path = target) AS changed
        FROM found
    )
    SELECT jsonb_build_object('replaced', nanoseconds_of(replaced), 'changed', nanoseconds_of(changed),
        'whole', whole, 'made', made, 'has_names', has_names, 'writers', (
            SELECT jsonb_agg(describe_writer(writer, tainted, written) || jsonb_build_object('ignored_by', ignored_by))
            FROM (SELECT writer, tainted, max(written) AS written,
                    CASE WHEN length(path) = length(target) + 16 THEN ignored_by ELSE 0 END AS ignored_by
                FROM found WHERE writer IS NOT NULL
                    AND (node <> me OR writer <> session OR began < (SELECT remembers FROM nodes WHERE number = me))
                    AND NOT coalesce(role = 'tree' AND NOT is_below AND settled < replaced, false)
                GROUP BY 1, 2, 4) w))
    FROM marks);
END $$;

CREATE FUNCTION node_read_labels(machine text, reads jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    me integer := find_node(machine);
BEGIN
    RETURN jsonb_build_object('found', (SELECT jsonb_agg(read_labels(me, decode(r->>'path', 'hex'), r->>'lists',
                time_of((r->'since')::bigint)) ORDER BY place)
            FROM jsonb_array_elements(reads) WITH ORDINALITY AS a (r, place)),
        'format', format_number(), 'now', nanoseconds_of(clock_timestamp()));
END $$;

-- What is at the path and below it has no writer from now on, known or unknown. Returns how many paths that is.
CREATE FUNCTION operator_accept(top bytea, url text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    paths bytea[] := ARRAY(SELECT DISTINCT path FROM (SELECT * FROM labels_below(top) UNION ALL
        SELECT * FROM labels WHERE path = top) l WHERE ended IS NULL AND writer IS NOT NULL);
BEGIN
    UPDATE labels l SET ended = now(), settled = coalesce(settled, now())
    WHERE path = ANY (paths) AND ended IS NULL
        AND (settled IS NOT NULL OR EXISTS (SELECT FROM sessions s WHERE s.id = l.session AND s.ended IS NOT NULL));
    PERFORM add_mark(path, role, now()) FROM unnest(paths) path, unnest('{replaced,whole,made}'::text[]) role;
    PERFORM record_at_desk('accept', url) WHERE paths <> '{}';
    RETURN to_jsonb(cardinality(paths));
END $$;
