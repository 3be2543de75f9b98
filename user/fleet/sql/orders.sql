-- SPDX-License-Identifier: GPL-2.0-only OR MIT
-- An order waits here until the node that has its session answers it.

-- Other nodes learn of a writer only from this database, so a distrust holds for them at once.
CREATE FUNCTION operator_order(its_id bigint, of_session bigint, its_action text, its_details jsonb)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    owner nodes := (SELECT n FROM nodes n JOIN sessions s ON s.node = n.number WHERE s.id = of_session);
BEGIN
    IF owner.number IS NULL THEN
        RAISE 'the fleet has no such session';
    END IF;
    INSERT INTO orders (id, node, session, action, details, given_by)
    VALUES (its_id, owner.number, of_session, its_action, its_details, session_user) ON CONFLICT DO NOTHING;
    UPDATE sessions SET distrusted_by_operator = its_action = 'distrust',
        distrusted_by_node = distrusted_by_node AND its_action = 'distrust'
    WHERE id = of_session AND its_action IN ('distrust', 'trust');
    PERFORM pg_notify('portcullis_' || owner.number, '');
    RETURN owner.name;
END $$;

-- What no node carries out is a `control` event of a session of its own, on a node that no role speaks for.
CREATE FUNCTION record_at_desk(action text, path text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    desk nodes;
    own bigint := ('x' || md5(gen_random_uuid()::text))::bit(64)::bigint;
BEGIN
    PERFORM add_week(week_of(now()));
    INSERT INTO nodes AS old (name, sent) VALUES ('~desk', 1)
    ON CONFLICT (name) DO UPDATE SET sent = old.sent + 1 RETURNING * INTO desk;
    INSERT INTO sessions (id, node, name, started, ended)
    VALUES (own, desk.number, 'fleet-' || action, nanoseconds_of(now()), nanoseconds_of(now()));
    INSERT INTO event_rows (id, time, session, seq, nanoseconds, kind, type, verdict, subject, fields)
    VALUES (first_id(desk.number) + desk.sent, now(), own, 1, 0, control_kind(), 'control', 'allow', path,
        json_build_object('reason', 'ordered through the fleet by ' || session_user, 'reason_code', 'none',
            'action', action, 'path', path));
END $$;

-- A node's sign of life. It leaves its held requests as they were if it gives NULL, and gets its orders.
CREATE FUNCTION node_call_in(machine text, backlog bigint, requests text, answers jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    me integer := find_node(machine);
BEGIN
    IF answers = '[]' THEN
        SET LOCAL synchronous_commit = off;
    END IF;
    UPDATE nodes SET heard = now(), behind = backlog, held = coalesce(requests, held) WHERE number = me;
    UPDATE orders SET answered = now(), answer = a FROM jsonb_array_elements(answers) a
    WHERE id = (a->'id')::bigint AND node = me AND answered IS NULL;
    RETURN jsonb_build_object('format', format_number(),
        'sent_late', (SELECT nanoseconds_of(max(sent_late)) FROM nodes WHERE number <> me),
        'needs_tidying', (SELECT tidied < now() - interval '1 hour' FROM settings),
        'orders', (SELECT jsonb_agg(details || jsonb_build_object('id', id, 'session', session, 'action', action,
            'by', given_by) ORDER BY number) FROM orders WHERE node = me AND answered IS NULL));
END $$;
