# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Who wrote what a session takes from a WebDAV server, and what its policy does about it."""

import os
import signal
import socket
import time
from errno import EPERM

import pytest
from attached import reload
from files import taken, writers
from harness import ask, portcullis, run
from inspected import head
from lab import system
from url_volumes import Place, done, keys, member


def changes(session):
    return [(e["op"], e["path"]) for e in session.events("file")]


def reasons(session):
    return {e["path"]: e["reason_code"] for e in session.events("foreign")}


def test_requests_are_changes_and_one_that_the_server_refuses_is_none(place):
    lines = ["MKCOL d/", "PUT d/a%20b", "COPY d/a%20b c", "MOVE c m", "DELETE m", "MKCOL no/such/"]
    writer = done(place, *lines, "DELETE absent", "OPTIONS d/")
    assert writer.statuses == [201, 201, 204, 204, 204, 409, 404, 200]
    assert changes(writer) == [
        ("mkdir", "d"),
        ("write", "d/a b"),
        ("write", "c"),
        ("rename", "m"),
        ("unlink", "m"),
    ]
    assert writer.events("file", op="rename")[0]["from"] == "c"
    done(place, "DELETE d/")
    assert not taken(done(place, "PROPFIND  1"))


def test_reads_and_listings_name_the_writer(place):
    writer = done(place, "PUT d/f")
    for line, op, path in [
        ("GET d/f", "read", "d/f"),
        ("HEAD d/%66", "read", "d/f"),
        ("PROPFIND d/f 0", "read", "d/f"),
        ("GET d/f?a=b", "read", "d/f"),
        ("GET d/", "list", "d"),
        ("PROPFIND d 1", "list", "d"),
        ("PROPFIND  1", "list", "."),
    ]:
        assert taken(done(place, line)) == [(op, path, writer.name)], line
    assert not taken(done(place, "GET absent", "PROPFIND d/ 0", "OPTIONS d/f"))


def test_a_deep_listing_takes_the_names_at_any_depth(place):
    first, second = done(place, "MKCOL d/"), done(place, "PUT d/e/f")
    assert writers(done(place, "PROPFIND  1")) == {first.name}
    reader = done(place, "GET ?list-type=2")
    assert writers(reader) == {first.name, second.name}
    assert all(event["deep"] for event in reader.events("foreign"))
    narrowed = done(place, "GET ?list-type=2&prefix=d/e/")  # which nginx ignores
    assert taken(narrowed) == [("list", ".", first.name), ("list", "d/e", second.name)]
    done(place, "DELETE d/e/f")
    assert second.name in writers(done(place, "GET ?list-type=2"))


def test_a_directorys_index_page_counts_as_read(place):
    done(place, "PUT d/index.html", group="main")
    fork = done(place, "PUT d/index.html")
    assert taken(done(place, "GET d/", group="main")) == [("read", "d/index.html", fork.name)]


def test_a_moved_directory_keeps_those_who_changed_what_is_in_it(place):
    done(place, "PUT tree/f", "PUT healed/f", group="main")
    fork = done(place, "PUT tree/f", "PUT healed/f", "PROPPATCH healed/f")
    assert fork.statuses == [204, 204, 405]
    lines = ["PROPPATCH tree/f", "MOVE tree/ a/", "PUT healed/f?x-id=PutObject", "MOVE healed/ b/"]
    done(place, *lines, group="main")
    assert taken(done(place, "GET a/f", "GET b/f", group="main")) == [("read", "a/f", fork.name)]


def test_a_writer_outlasts_any_number_of_moves(place):
    fork = done(place, "PUT f")
    done(place, "MKCOL d/", "MOVE f d/f", "MOVE d/ e/", group="main")
    assert taken(done(place, "GET e/f", group="main")) == [("read", "e/f", fork.name)]


def test_a_moved_directory_is_gone_when_it_is_deleted(place):
    done(place, "MKCOL x/", "MOVE x/ y/", "DELETE y/", group="main")
    assert not done(place, "GET ", group="other").events("foreign")
    fork = done(place, "MKCOL y/")
    assert writers(done(place, "GET ", group="main")) == {fork.name}


def test_a_write_in_audit_mode_is_labelled_however_its_path_is_spelt(place):
    writer = member(place, None, "--audit")
    assert writer(place.status, "PUT /d/../NOTE") == 201
    assert writer(place.status, "GET " + "d/" * 70) == 404
    assert writer(place.status, "PUT " + "d/" * 70 + "f") == 403
    assert writer.alerts() == ["ambiguous_request", "gateway_limit", "gateway_limit"]
    assert writers(done(place, "GET NOTE")) == writers(done(place, "GET ./NOTE")) == {writer.name}


def test_trust_is_as_for_a_directory(place):
    for group in ("own", "ci/main", "other"):
        done(place, f"PUT {group}", group=group)
    done(place, "PUT logs/x", "PUT hooks/x", group="other")
    done(place, "PUT hooks/x", group="own")
    (place.path / "old").touch()
    lines = [f"GET {name}" for name in ("own", "ci/main", "other", "logs/x", "hooks/x", "old")]
    paths = [{"match": ["hooks"], "trust": "nobody"}]
    reader = done(place, *lines, group="own", trust=["ci/*"], ignore=["logs"], paths=paths)
    assert reasons(reader) == {"other": "untrusted", "hooks/x": "trusts_nobody"}
    assert [e["reason_code"] for e in reader.events("consume", op="read") if e["writer"]] == [
        "own_group",
        "trusted",
        "ignored",
    ]
    assert reasons(done(place, "GET old", unknown="foreign")) == {"old": "unknown_writer"}


def test_a_change_from_outside_shows_in_the_servers_dates(place):
    writer = done(place, "PUT changed", "PUT same", group="team")
    later = time.time() + 4
    system.wait_for(lambda: time.time() > later)
    (place.path / "changed").write_text("other")
    reader = done(place, "GET changed", "GET same", group="team", unknown="foreign")
    assert reasons(reader) == {"changed": "unknown_writer"}
    assert taken(reader, "consume") == [("read", n, writer.name) for n in ("changed", "same")]
    assert [e["path"] for e in reader.events("consume", changed_outside=True)] == ["changed"]


def test_a_put_replaces_the_writers_and_a_move_or_copy_carries_them(place):
    first = done(place, "PUT kept", "PUT replaced", "PUT tree/f", "PUT copied")
    second = done(place, "PUT replaced", "MOVE kept moved", "MOVE tree/ there/", "COPY copied c")
    assert writers(done(place, "GET replaced")) == {second.name}
    for name in ("moved", "there/f", "c"):
        assert first.name in writers(done(place, f"GET {name}")), name
    third = done(place, "PUT there/f")
    assert writers(done(place, "GET there/f")) == {third.name}


def test_a_taint_comes_before_the_first_byte_and_passes_on(place):
    def obey():
        with socket.create_connection(("a.test", place.port)) as sock:
            sock.sendall(head(f"GET /{place.path.name}/orders"))
            sock.recv(1)
            return ask("bad.test"), place.status("PUT relayed")

    done(place, "PUT orders")
    reader = member(place, "team", foreign="taint", keep=["a.test:*"])
    assert reader(obey) == (EPERM, 201)
    assert reader.events("dns", finding="after_foreign")
    mate = done(place, "GET relayed", group="team", foreign="taint")
    assert reasons(mate) == {"relayed": "tainted_writer"}
    assert "which was tainted by: read cache:orders" in mate.events("taint")[0]["cause"]


@pytest.mark.parametrize(
    "action, status, alerts", [("miss", 404, 0), ("deny", 403, 2), ("alert", 200, 2)]
)
def test_what_is_foreign_can_be_withheld(place, action, status, alerts):
    done(place, "PUT NOTE")
    reader = member(place, foreign=action)
    answers = reader(lambda: [place.request("GET", name) for name in ("NOTE", "")])
    assert [answer[0] for answer in answers] == [status] * 2
    assert ("text" == answers[0][1]) == ("NOTE" in answers[1][1]) == (status == 200)
    assert reader(place.status, "PUT NOTE") == 204 and reader(place.status, "GET NOTE") == 200
    assert len(reader.events("foreign", alert=True)) == alerts
    assert action != "miss" or not reader.alerts()


def test_an_answer_that_is_withheld_is_one_miss_and_takes_nothing(place):
    done(place, "PUT a", group="main")
    mover = done(place, "MOVE a b")
    reader = done(place, "GET b", group="main", foreign="miss")
    assert taken(reader) == [("read", "b", mover.name)] and not reader.events("consume")
    assert [e["reason_code"] for e in reader.events("request")] == ["volume"]


def test_a_refusal_is_told_and_counted_once(place):
    policy = keys(place.url, write="deny")
    policy["policy"]["respond"] = {"on_denials": {"count": 2, "action": "kill"}}
    writer = run(f"curl -sT /etc/passwd {place.url}/a; sleep 0.5", **policy)
    assert writer.status == 0 and writer.stderr.count("portcullis: denied") == 1


def test_foreign_kill_ends_the_session(place):
    done(place, "PUT NOTE")
    script = f"curl -s {place.url}/NOTE; sleep 600"
    reader = run(script, **keys(place.url, foreign="kill"))
    assert reader.status == 128 + signal.SIGKILL and "text" not in reader.stdout
    assert reader.events("foreign", action="kill")


def test_write_deny_keeps_changes_from_the_server_unless_in_audit_mode(place):
    done(place, "PUT f")
    lines = ["PUT new", "MKCOL d/", "DELETE f", "MOVE f g", "COPY f g", "POST f", "GET f"]
    denied = done(place, *lines, write="deny")
    assert denied.statuses == [403] * 6 + [200] and os.listdir(place.path) == ["f"]
    assert {event["verdict"] for event in denied.events("file")} == {"deny"}
    audited = done(place, "PUT new", "GET f", write="deny", foreign="deny", mode="audit")
    assert audited.statuses == [201, 200]


def test_findings(place):
    first = member(place, expect=["objects/*"])
    first(lambda: [place.status(line) for line in ("PUT objects/1", "PUT NOTE", "MKCOL HELLO/")])
    done(place, "GET NOTE", "PUT objects/2")
    first(place.status, "GET objects/2")
    assert [(e["finding"], e["path"]) for e in first.events(alert=True)] == [
        ("unexpected_name", "NOTE"),
        ("unexpected_name", "HELLO"),
        ("exchange", "objects/2"),
    ]


def test_the_first_get_of_a_pull_through_cache_writes_the_name(place):
    settings = {"pull_through": ["remote/**"]}
    writer = done(place, "GET remote/NOTE", "GET remote/NOTE", **settings)
    assert changes(writer) == [("write", "remote/NOTE")] and (place.path / "remote/NOTE").exists()
    second = done(place, "GET remote/NOTE", **settings)
    assert not changes(second) and not taken(second)
    assert taken(done(place, "GET remote/", **settings)) == [("list", "remote", writer.name)]
    reader = done(place, "GET remote/NOTE", "GET remote/other", write="deny", **settings)
    assert done(place, "GET remote/d/", write="deny", **settings).statuses == [403]
    assert not taken(done(place, "GET remote/NOTE", unknown="foreign", **settings))
    assert reader.statuses == [200, 403] and os.listdir(place.path / "remote") == ["NOTE"]


def test_sessions_with_different_volumes_on_one_server_share_its_labels(place):
    inner, outer = member(place), Place(place.path, place.port)
    outer.url = place.url.rpartition("/")[0]
    inner(place.status, "PUT f")
    reader = member(outer)
    reader(place.status, "GET f")
    assert taken(reader) == [("read", f"{place.path.name}/f", inner.name)]


def test_a_write_is_labelled_while_under_way_and_when_its_gateway_dies(place):
    def upload(step):
        with socket.create_connection(("a.test", place.port)) as sock:
            line = f"PUT /{place.path.name}/f"
            sock.sendall(head(line, "Content-Length: 9", "Expect: 100-continue"))
            assert b" 100 " in sock.recv(99)
            step()

    (place.path / "f").touch()
    writer = member(place)
    with writer.stepping(upload) as step:
        step()
        assert writers(done(place, "GET f")) == {writer.name}
        os.kill(writer.gateway, signal.SIGKILL)
    writer.finish()
    assert writers(done(place, "GET f")) == {writer.name}
    last = done(place, "PUT f")
    assert writers(done(place, "GET f")) == {last.name}


def test_distrust_and_reload_reach_a_live_session(place):
    writer, reader = done(place, "PUT f", group="team"), member(place, "team", foreign="deny")
    assert reader(place.status, "GET f") == 200
    assert portcullis("distrust", writer.id).returncode == 0
    assert reader(place.status, "GET f") == 403
    reload(reader, **keys(place.url, "team", foreign="miss"))
    assert reader(place.status, "GET f") == 404
    assert reasons(reader) == {"f": "distrusted"}


def test_labels_outlast_the_programs_and_without_them_nothing_is_trusted(place, own_instance):
    def unload():
        system.wait_for(lambda: portcullis("unload").returncode == 0)

    writer = done(place, "PUT d/f", "PUT g")
    unload()
    assert taken(done(place, "GET d/f", "GET d/")) == [
        ("read", "d/f", writer.name),
        ("list", "d", writer.name),
    ]
    unload()
    for file in own_instance.glob("*.db*"):
        file.unlink()
    reader = done(place, "GET d/f", "PUT g", "GET g")
    assert reasons(reader) == {"d/f": "unrecorded"} and "labels have been lost" in reader.stderr
    assert portcullis("volume", "accept", "--unrecorded", "cache").returncode == 0
    assert taken(done(place, "GET d/f", "GET d/", "GET g")) == [("read", "g", reader.name)]


def test_a_write_is_refused_when_there_is_no_room_for_its_label(place, own_instance, monkeypatch):
    monkeypatch.setenv("PORTCULLIS_MAX_LABELS", "32")
    writer = done(place, *(f"PUT {n}" for n in range(20)))
    assert 403 in writer.statuses and "gateway_limit" in writer.alerts()
    stored = os.listdir(place.path)
    assert len(stored) == writer.statuses.count(201) > 0
    assert set(reasons(done(place, *(f"GET {name}" for name in stored)))) == set(stored)
    done(place, *(f"DELETE {name}" for name in stored))
    assert 403 in done(place, *(f"MKCOL no{n}/such/" for n in range(40))).statuses
    assert done(place, "PUT a", "PUT b").statuses == [201, 201]
