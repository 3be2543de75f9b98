-- SPDX-License-Identifier: GPL-2.0-only OR MIT
-- Three groups, for nodes, readers and operators. Roles belong to the whole server, so their names begin with the
-- database's, and two fleets on one server share none.

CREATE FUNCTION role_name(rest text) RETURNS name STABLE
RETURN (SELECT CASE WHEN octet_length(whole) < 64 THEN whole
        ELSE left(whole, 46) || '_' || left(encode(sha256(convert_to(whole, 'UTF8')), 'hex'), 16) END
    FROM concat(current_database(), '_', rest) whole);

CREATE FUNCTION add_login(login name, in_group text, verifier text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE ROLE %I LOGIN PASSWORD %L IN ROLE %I', login, verifier, role_name(in_group));
END $$;

-- A node that was removed comes back with its record.
CREATE FUNCTION add_node(its_name text, in_pool boolean, verifier text) RETURNS name LANGUAGE plpgsql AS $$
DECLARE
    login name := role_name('node_' || its_name);
BEGIN
    IF EXISTS (SELECT FROM node_roles WHERE name = its_name)
        OR EXISTS (SELECT FROM nodes WHERE name = its_name AND role IS NOT NULL) THEN
        RAISE 'the fleet has a node or a pool named % already; for a new URI, remove it and add it again', its_name;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = login) THEN
        EXECUTE format('CREATE ROLE %I ROLE CURRENT_USER', login); -- whose members may end its connections
    END IF;
    EXECUTE format('ALTER ROLE %1$I RESET ALL; ALTER ROLE %1$I IN DATABASE %2$I RESET ALL', login, current_database());
    EXECUTE format('ALTER ROLE %1$I LOGIN PASSWORD %2$L; GRANT %3$I TO %1$I', login, verifier, role_name('node'));
    INSERT INTO node_roles VALUES (login, its_name, in_pool);
    INSERT INTO nodes (name, role) SELECT its_name, login WHERE NOT in_pool
    ON CONFLICT (name) DO UPDATE SET role = login, pool = NULL;
    RETURN login;
END $$;

CREATE FUNCTION disconnect(login name) RETURNS void
BEGIN ATOMIC
    SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity WHERE usename = login;
END;

-- A node that has been taken over can hold locks, so this is committed before remove_node waits for any.
CREATE FUNCTION bar_login(its_name text) RETURNS void LANGUAGE plpgsql SET lock_timeout = '10s' AS $$
DECLARE
    login name := (SELECT role FROM node_roles WHERE name = its_name);
BEGIN
    IF login IS NOT NULL THEN
        PERFORM disconnect(login);
        EXECUTE format('ALTER ROLE %1$I NOLOGIN PASSWORD NULL; REVOKE %2$I FROM %1$I', login, role_name('node'));
    END IF;
END $$;

-- Its events stay, and so does its role if that owns anything. Returns whether it had a role of its own.
CREATE FUNCTION remove_node(its_name text) RETURNS jsonb LANGUAGE plpgsql SET lock_timeout = '10s' AS $$
DECLARE
    login name := (SELECT role FROM node_roles WHERE name = its_name);
BEGIN
    PERFORM disconnect(login);
    UPDATE nodes SET role = NULL, held = NULL, is_barred = login IS NULL
    WHERE role = login OR name = its_name AND role IS NOT NULL AND login IS NULL;
    IF login IS NULL AND NOT FOUND THEN
        RAISE 'the fleet has no node and no pool named %', its_name;
    ELSIF login IS NOT NULL THEN
        DELETE FROM node_roles WHERE role = login;
        BEGIN
            EXECUTE format('DROP ROLE %I', login);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            NULL;
        END;
    END IF;
    RETURN to_jsonb(login IS NOT NULL);
END $$;

DO $$
DECLARE
    each_one record;
    nodes name := role_name('node');
    readers name := role_name('reader');
    operators name := role_name('operator');
BEGIN
    FOR each_one IN SELECT unnest(ARRAY[nodes, readers, operators]) AS name EXCEPT SELECT rolname FROM pg_roles LOOP
        EXECUTE format('CREATE ROLE %I', each_one.name);
    END LOOP;
    EXECUTE format('GRANT %I TO %I', readers, operators);
    EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I, %I', current_database(), nodes, readers);
    EXECUTE format('GRANT USAGE ON SCHEMA portcullis TO %I, %I', nodes, readers);
    REVOKE ALL ON ALL FUNCTIONS IN SCHEMA portcullis FROM PUBLIC;
    EXECUTE format('GRANT SELECT ON ALL TABLES IN SCHEMA portcullis TO %I', readers);
    EXECUTE format('GRANT EXECUTE ON FUNCTION format_number, status TO %I', nodes);

    -- A function's name says who may call it. Readers may call all those that have only their caller's rights.
    FOR each_one IN SELECT oid::regprocedure AS name, CASE
            WHEN starts_with(proname, 'node_') THEN nodes
            WHEN starts_with(proname, 'operator_') THEN operators END AS caller
        FROM pg_proc WHERE pronamespace = 'portcullis'::regnamespace
    LOOP
        IF each_one.caller IS NOT NULL THEN
            EXECUTE format('ALTER FUNCTION %s SECURITY DEFINER SET search_path = portcullis, pg_temp', each_one.name);
        END IF;
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %I', each_one.name, coalesce(each_one.caller, readers));
    END LOOP;
END $$;
