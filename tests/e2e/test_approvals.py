# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A held request waits for a person or a decider, and nothing else lets it through."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from agent import Agent, metrics, write_config
from attached import Cgroup, policy_file, reload
from credentials import URL, VALUE, Holder, decide, held, pending
from files import done, read, write
from harness import portcullis, run, talk
from inspected import PLAIN, SECURE, Inspected, ask_for, head, network
from lab.lab import PROXY_LOGIN, PROXY_PORT
from lab.system import PATIENCE, join_cgroup, wait_for
from pins import listed
from protocols import HELLO, Http2, each_build, facts, plain

pytestmark = pytest.mark.heavy
assert each_build

ASKING = {"allow": ["GET /**"], "ask": ["PUT,POST /**", "GET /asked/**"], "deny": ["* /never"]}
WAYS = {
    "http1": ["--http1.1", URL],
    "http2": ["--http2", URL],
    "plain": ["--http1.1", f"http://a.test:{PLAIN}"],
}
EXAMPLE = Path(__file__).parents[2] / "deploy/deciders/untainted"


def start(session, path="/asked/a", *words, way="http2"):
    *flags, url = WAYS[way]
    return session.start_curl(*flags, *words, "-w", "%{http_code}", url + path)


def answer(client):
    text = client.communicate()[0]
    return int(text[-3:]), text[:-3]


def decisions(session):
    return [(e["action"], e["by"]) for e in session.events("control")]


def deciding(script, **settings):
    """The policy of a session whose decider is that shell script."""
    os.chmod(".", 0o777)
    Path("decide").write_text(f"#!/bin/sh\ncd {os.getcwd()}\n{script}\n")
    Path("decide").chmod(0o755)
    return {"approvals": {"decider": [os.path.abspath("decide")], **settings}}


@pytest.mark.parametrize("way", WAYS)
def test_the_server_gets_nothing_until_it_is_approved_and_then_all(origin, each_build, way):
    s, body = Inspected(ASKING), os.urandom(3 << 20)
    write("body", data=body)
    upload = ["--data-binary", "@body", "-HExpect:"]
    client = start(s, "/digest?token=made-up", *upload, way=way)
    request = held()
    assert not origin.requests() and client.poll() is None
    shown = [request[key] for key in ("session", "method", "name", "path", "query", "length")]
    assert shown == [s.name, "POST", "a.test", "/digest", "token=***", len(body)]
    assert (request["pid"], request["comm"]) == (client.pid, "curl")
    wait_for(lambda: f"'portcullis approve {request['id']}'" in s.stderr)
    decide("approve", request)
    assert answer(client) == (200, hashlib.sha256(body).hexdigest())
    assert portcullis("approve", request["id"]).returncode == 125

    client = start(s, "/digest", *upload, way=way)
    decide("refuse", held())
    status, text = answer(client)
    assert status == 403 and "not approved: decided by root" in text
    assert len(origin.requests()) == 1 and not pending()
    assert facts(s, "verdict", "approval") == [("allow", "approved"), ("deny", "refused")]
    assert decisions(s) == [("approve", "person"), ("refuse", "person")]
    first = s.events("control")[0]
    assert (first["uid"], first["path"], first["alert"]) == (0, "/digest", False)
    assert first["approval_id"] == s.events("request")[0]["approval_id"] == request["id"]


@pytest.mark.parametrize("way", [*WAYS, "proxy1", "proxy2"])
def test_a_server_that_has_hung_up_meanwhile_is_called_again(origin, proxy, each_build, way):
    s = Inspected(ASKING, proxies=[f"proxy.test:{PROXY_PORT}"])
    through = ["-x", f"http://{PROXY_LOGIN}@proxy.test:{PROXY_PORT}"] if "proxy" in way else []
    way = way.replace("proxy", "http")
    first = [WAYS[way][1], "-o/dev/null"]  # so that the server's side has been used
    client = start(s, "/asked/a", *through, *first, way=way)
    request = held()
    origin.call("/hangup")
    assert held()["id"] == request["id"]
    decide("approve", request)
    assert answer(client) == (200, f"200{HELLO}")
    assert origin.seen() == ["GET /", "GET /hangup", "GET /asked/a"]


def test_other_streams_go_on_and_trailers_wait_with_their_request(origin, each_build):
    def call(step):
        client = Http2()
        stream = client.begin("POST /echo", end=False)
        client.send(stream, b"body")
        client.h2.send_headers(stream, [("x-last", "1")], end_stream=True)
        other = client.ask("GET /").status
        step()
        echo = client.finish(stream)
        return other, echo.body, echo.trailers["x-last"]

    s = Inspected(ASKING)
    with s.stepping(call) as step:
        step()
        decide("approve", held())
    assert step.result == (200, b"body", "1")


def test_a_connection_is_good_for_more_after_either_decision(origin, each_build):
    def call():
        with plain() as sock:
            lines = ("GET /asked/a", "GET /asked/b", "GET /")
            return [ask_for(sock, head(line))[0] for line in lines]

    s = Inspected(ASKING, policy=deciding('grep -q \'"path":"/asked/b"\''))
    assert s(call) == [403, 200, 200] and origin.seen() == ["GET /asked/b", "GET /"]


def test_deny_wins_over_ask_and_audit_mode_holds_nothing(origin):
    assert Inspected(ASKING).curl("-XPUT", f"{URL}/never")[0] == 403
    s = Inspected(ASKING, "--audit")
    assert s.curl("-XPUT", URL)[0] == 200
    assert facts(s, "verdict", "reason_code") == [("audit", "needs_approval")]


@pytest.mark.parametrize("way", WAYS)
def test_a_time_out_refuses(origin, each_build, way):
    s = Inspected(ASKING, policy={"approvals": {"timeout": "1s"}})
    status, text = answer(start(s, way=way))
    assert status == 403 and "nobody has decided in time" in text and not origin.requests()
    assert facts(s, "approval") == [("timeout",)] and decisions(s) == [("refuse", "timeout")]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("size", [1, 1 << 20])
def test_a_request_whose_client_has_gone_cannot_be_approved(origin, each_build, way, size):
    s = Inspected(ASKING)
    write("body", data=b"x" * size)
    client = start(s, "/a", "-d@body", "-HExpect:", way=way)
    request = held()
    client.kill(), client.communicate()
    assert portcullis("approve", request["id"]).returncode == 125
    assert facts(s, "verdict", "approval") == [("deny", "withdrawn")] and not origin.requests()


def test_a_gateway_that_dies_lets_nothing_through(origin):
    s = Inspected(ASKING)
    client, request = start(s), held()
    os.kill(s.gateway, signal.SIGKILL)
    assert answer(client)[0] == 0 and portcullis("approve", request["id"]).returncode == 125
    assert not origin.requests() and s.events("lost")


def test_too_many_and_too_long_are_refused(origin, each_build):
    def call():
        client = Http2()
        streams = [client.begin(f"PUT /{n}") for n in range(65)]
        return client.finish(streams[-1]).body, client.ask("PUT /" + "a" * 4000).body

    many, long = Inspected(ASKING)(call)
    assert b"64 requests are waiting" in many and b"too long to be shown" in long
    assert not origin.requests()


def test_an_approval_for_a_time_covers_only_like_requests_of_its_session(origin, each_build):
    s, other = Inspected(ASKING), Inspected(ASKING)
    clients = [start(s), start(s, "/asked/a?second")]
    decide("approve", held(2), "--for", "1h")
    assert [answer(client)[0] for client in [*clients, start(s)]] == [200] * 3
    for session, words in ((other, ["/asked/a"]), (s, ["/asked/b"]), (s, ["/asked/a", "-XPUT"])):
        client = start(session, *words)
        decide("refuse", held())
        assert answer(client)[0] == 403
    client = start(other)
    decide("approve", held(), "--for", "1h", "--whole-host")
    assert answer(client)[0] == answer(start(other, "/b", "-XPUT"))[0] == 200


def test_an_approval_for_a_time_runs_out(origin):
    s = Inspected(ASKING)
    client = start(s)
    decide("approve", held(), "--for", "1s")
    assert answer(client)[0] == 200
    time.sleep(1)
    client = start(s)
    decide("refuse", held())
    assert answer(client)[0] == 403


def test_what_is_approved_is_judged_by_the_policy_of_that_moment(origin):
    s = Inspected(ASKING)
    client, request = start(s), held()
    reload(s, **network({"allow": ["GET /"]}))
    decide("approve", request)
    assert answer(client)[0] == 403 and not origin.requests()


def test_nothing_in_a_session_can_approve(origin):
    s, group = Inspected(ASKING), Cgroup().attach(**network(ASKING))
    curl = ["curl", "-s", f"http://a.test:{PLAIN}/asked/a"]
    client = subprocess.Popen(curl, preexec_fn=lambda: join_cgroup(group.cgroup))
    request = held()
    refused = group(lambda: portcullis("approve", request["id"]))
    assert refused.returncode == 125 and not origin.requests()
    assert run(["portcullis", "approve", request["id"]]).status == 125
    assert held()["id"] == request["id"] and s.curl(URL)[0] == 200
    decide("refuse", request), client.wait()


def test_a_sessions_text_stays_text(origin):
    name = "a\x1b[2J\n  tainted     no"
    Path(name).write_bytes(read("/usr/bin/curl")), Path(name).chmod(0o755)
    s = Inspected(ASKING)
    words = [f"./{name}", "-s", "-HDestination: \tx\x85", f'http://a.test:{PLAIN}/asked/"<a>']
    client = subprocess.Popen(words, preexec_fn=lambda: join_cgroup(s.cgroup))
    request, text = held(), portcullis("pending").stdout
    assert request["exe"].endswith(name) and request["path"] == '/asked/"<a>'
    assert "destination" not in request
    assert text.replace("\n", "").isprintable() and text.count("  tainted  ") == 1
    wait_for(lambda: "is waiting" in s.stderr)
    assert "\x1b" not in s.stderr
    decide("refuse", request), client.wait()


def test_watch_asks_about_each_in_turn(origin):
    s = Inspected(ASKING)
    first = start(s, "/asked/first")
    held()
    second = start(s, "/asked/second")
    held(2)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["portcullis", "pending", "--watch"], **pipes) as watcher:
        print("all but this\nno\nY", file=watcher.stdin, flush=True)
        assert (answer(first)[0], answer(second)[0]) == (403, 200)
        third = start(s)
        said = watcher.communicate(timeout=PATIENCE)[0]
    assert said.count("Approve GET") == 4 and watcher.returncode == 0
    decide("refuse", held()), answer(third)


@pytest.mark.parametrize(
    "script, status, cause",
    [
        ("exit 0", 200, "has decided"),
        ("exit 1", 403, "any output is in keepers.log"),
        ("exit 7", 403, "has failed with status 7"),
        ("kill -SEGV $$", 403, "has been killed by signal 11"),
        ("exit 2", 403, "nobody has decided in time"),
        ("sleep 1000", 403, "nobody has decided in time"),
    ],
)
def test_a_deciders_status(origin, script, status, cause):
    s = Inspected(ASKING, policy=deciding(script, timeout="2s" if "time" in cause else "1m"))
    assert answer(start(s))[0] == status and len(origin.requests()) == (status == 200)
    (event,) = s.events("control")
    assert event["reason"].endswith(cause)
    assert event["by"] == ("timeout" if "time" in cause else "decider")


def test_a_decider_runs_outside_as_nobody_once_and_reads_what_pending_shows(origin):
    policy = deciding("cat >>seen; (id -u; env; cat /proc/self/cgroup) >a; mv a who; exit 2")
    s = Inspected(ASKING, policy=policy, popen={"env": {**os.environ, "OWN": "made-up"}})
    client = start(s)
    wait_for(Path("who").exists)
    request, who = held(), Path("who").read_text()
    assert who.startswith("65534\n") and "made-up" not in who and s.id not in who
    decide("approve", request)
    assert answer(client)[0] == 200 and json.loads(read("seen")) == request


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"user": "root"}, "other than root"),
        ({"decider": ["/missing"]}, "cannot run the decider"),
        ({"decider": ["/proc/1/root/bin/true"]}, "as nobody: Permission denied"),
    ],
)
def test_a_decider_that_cannot_be_run_stops_the_start(settings, message):
    s = run("echo ran", policy=deciding("", **settings), **network(ASKING))
    assert (s.status, s.stdout) == (125, "") and message in s.stderr


def test_a_session_cannot_change_its_decider():
    script = os.path.abspath("decide")
    policy = deciding("exit 1", decider=["/bin/sh", script])
    s = run(f"echo >{script} || rm {script} || mv $PWD $PWD.moved", policy=policy)
    assert s.status and read(script).endswith(b"exit 1\n")


def test_a_report_lists_the_decisions_and_grants(origin):
    s = Inspected(ASKING)
    client = start(s)
    decide("approve", held()), answer(client)
    assert portcullis("grant", s.id, "tenant.test").returncode == 0
    assert "in force: tenant.test)" in portcullis("revoke", s.id, "other.test").stderr
    s.finish()
    rows = json.loads(portcullis("report", "--json", "--session", s.id).stdout)["decisions"]
    assert {row["what"] for row in rows} == {
        f"approve GET a.test:{SECURE}/asked/a",
        "grant tenant.test",
    }
    assert "decided by root" in portcullis("report", "--session", s.id).stdout


def test_explain_says_what_would_wait():
    file = policy_file({"tainted": {"ask": ["a.test:*"]}}, **network(ASKING))

    def explain(*words):
        return portcullis("policy", "explain", file, *words).stdout

    assert explain(f"PUT {URL}/a").startswith("ask ") and explain(f"GET {URL}/").startswith("allow")
    assert explain("--tainted", f"GET {URL}/").split("\n")[0].endswith("is in tainted.ask")
    assert "waits" in explain("--tainted", "a.test:443") and "waits" not in explain("a.test:443")


def test_the_agent_counts_them_and_has_a_decider_run(origin, own_instance):
    policy = {"network": network(ASKING), **deciding("grep -q asked/yes || exit 2")}
    group = Cgroup()
    write_config(rules=[{"cgroup": group.path, "policy": policy}])
    Agent()
    wait_for(listed)
    clients = [
        subprocess.Popen(
            ["curl", "-sfo/dev/null", f"http://a.test:{PLAIN}/asked/{path}"],
            preexec_fn=lambda: join_cgroup(group.cgroup),
        )
        for path in ("yes", "other")
    ]
    assert clients[0].wait(PATIENCE) == 0
    request = held()
    assert metrics()["requests_held"] == 1
    decide("refuse", request), clients[1].wait()
    wait_for(lambda: metrics()['request_approvals_total{outcome="refused"}'] == 1)
    assert metrics()["requests_held"] == 0


def suspect(volume, **policy):
    """A session with a credential, for which a taint means asking. `planter` has left a note."""
    planter = done(volume, write, volume / "note")
    volumes = [{"path": str(volume), "name": "cache", "foreign": "taint"}]
    s = Holder(policy={"volumes": volumes, "tainted": {"ask": ["a.test:*"]}, **policy})
    s.planter = planter
    return s


@pytest.mark.only("best")
def test_after_a_taint_each_request_waits_and_shows_whose_words_were_read(origin, volume):
    write("key")
    s = suspect(volume, secrets=[{"path": os.path.abspath("key"), "read": "alert"}])
    assert s.curl(*s.bearer, URL)[0] == 200
    s(read, "key"), s(read, volume / "note")
    client, request = start(s, "/", *s.bearer), held()
    why = request["provenance"]
    assert why["tainted"] and why["complete"] and request["credential"] == "TOKEN"
    for taking in (*why["chain"], *why["foreign"]):
        assert (taking["volume"], taking["path"]) == ("cache", "note")
        assert taking["writer"] == s.planter.name and taking["written"] < taking["time"]
    assert (len(why["foreign"]), why["secrets"][0]["path"]) == (1, os.path.abspath("key"))
    assert f"read cache:note, written by {s.planter.name}" in portcullis("pending").stdout
    decide("approve", request)
    assert answer(client)[0] == 200
    assert [r["headers"]["authorization"] for r in origin.requests()] == [f"Bearer {VALUE}"] * 2
    assert s.curl("-HX-HTTP-Method-Override: DELETE", URL)[0] == 403


@pytest.mark.only("best")
def test_no_approval_from_before_a_taint_counts_after_it(origin, volume):
    s = suspect(volume)
    reload(s, {**json.loads(read(f"{s.name}.json")), "network": network(ASKING)})
    client = start(s)
    decide("approve", held(), "--for", "1h")
    assert answer(client)[0] == 200
    client, before = start(s, "/asked/b"), held()
    s(read, volume / "note")
    refused = portcullis("approve", before["id"])
    assert refused.returncode == 125 and "new id since a taint" in refused.stderr
    decide("refuse", held()), answer(client)
    client = start(s)
    decide("refuse", held())
    assert answer(client)[0] == 403 and origin.seen() == ["GET /asked/a"]


@pytest.mark.only("best")
def test_a_websocket_from_before_a_taint_is_cut(origin, volume):
    def call():
        with s.secure() as sock:
            upgrade = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: a"]
            assert ask_for(sock, head("GET /", *upgrade, host=f"a.test:{SECURE}"))[0] == 101
            before = talk(sock, b"before")
            read(volume / "note")
            return before, talk(sock, b"after")

    s = suspect(volume)
    before, after = s(call)
    assert before == b"before" and after != b"after"
    assert s.events("request", verdict="deny", reason_code="tainted")


@pytest.mark.only("best")
def test_the_example_decider_leaves_a_suspect_session_to_a_person(origin, volume):
    s = suspect(volume)
    policy = {**json.loads(read(f"{s.name}.json")), "network": network(ASKING)}
    example = shutil.copy(EXAMPLE, os.getcwd())
    reload(s, {**policy, **deciding(f"{example}; echo $? >>statuses; exit $(tail -1 statuses)")})
    assert answer(start(s))[0] == 200
    s(read, volume / "note")
    client = start(s)
    wait_for(lambda: read("statuses") == b"0\n2\n")
    decide("refuse", held())
    assert answer(client)[0] == 403


def test_a_websocket_is_cut_when_a_reload_has_it_ask(origin):
    def call(step):
        with s.secure() as sock:
            upgrade = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: a"]
            assert ask_for(sock, head("GET /", *upgrade, host=f"a.test:{SECURE}"))[0] == 101
            step()
            return talk(sock, b"after")

    s = Inspected({"allow": ["WEBSOCKET /"]})
    with s.stepping(call) as step:
        step()
        reload(s, **network({"ask": ["WEBSOCKET /"]}))
    assert step.result != b"after" and s.events("request", verdict="deny")
