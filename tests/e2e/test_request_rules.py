# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Requests in `policy explain`, `policy test` and `policy learn`, held against the gateway."""

import json
import socket
from pathlib import Path
from urllib.parse import quote

import pytest
from attached import policy_file
from drafts import Draft, call, craft, denials, naming, replay
from harness import Session, portcullis, run, talk
from inspected import Inspected, head, inspected, network
from lab import packages
from lab.lab import ALLOWED, PROXY_LOGIN, PROXY_PORT
from reports import HOSTILE
from url_volumes import done, keys

rootless = pytest.mark.rootless
CURL = "curl -4 -sS -o /dev/null"
RULES = {
    "preset": "git-fetch",
    "allow": ["GET,HEAD /npm/**", "POST /npm/@acme/*", "* /v/**", "DELETE /"],
    "deny": ["* /npm/private/**"],
}
CLOSED = {"url": "http://a.test/v/w", "paths": [{"match": ["shut"], "write": "deny"}]}
REQUESTS = {
    "GET /npm": True,
    "HEAD /npm/a/b/?q=/npm/private/": True,
    "GET /npmx": False,
    "GET /NPM/a": False,
    "GET /npm/private": False,
    "GET /npm/%70rivate/a": False,
    "GET /npm/private%2Fa": False,
    "GET /npm%2Fa": False,
    "GET /npm/a/../private": False,
    "GET /npm//a": False,
    "POST /npm/@acme%2Fapp": True,
    "POST /npm/@acme/app/more": False,
    "POST /a.git/git-upload-pack": True,
    "POST /a.git/git-receive-pack": False,
    "DELETE /": False,
    "DELETE /v/w/open": True,
    "DELETE /v/w": False,
    "POST /v/shut/a": True,
    "POST /v/w/open": True,
    "POST /v/w/shut/a": False,
    "GET /v/w/shut/a": True,
}


def explain(request, *flags, policy=None, **rules):
    Path("p.json").write_text(json.dumps({"network": rules, **(policy or {})}))
    said = portcullis("policy", "explain", "p.json", request, *flags)
    assert said.returncode == 0, said.stderr
    return json.loads(said.stdout) if "--json" in flags else said.stdout


@rootless
def test_a_rule_is_not_undone_by_another_or_by_an_encoded_scope():
    def verdict(request, *https):
        return explain(request, allow=[{"host": "a.test", "http": h} for h in https]).split()[0]

    for https in (["log", {"preset": "read-only"}], [{"preset": "read-only"}, "log"]):
        assert verdict("PUT https://a.test/a", *https) == "deny"
        assert verdict("GET https://a.test/a", *https) == "allow"
    for rule in ("PUT /*", "PUT /@acme/*"):
        http = {"allow": ["* /**"], "deny": [rule]}
        assert verdict("PUT https://a.test/@acme%2fapp", http) == "deny"
        assert verdict("PUT https://a.test/@other/app", http) == "allow"


@rootless
@pytest.mark.parametrize(
    "key, rule, warning",
    [
        ("allow", "GET /**.tgz", "crosses no slash"),
        ("allow", "GET /{a,b}/**", "has braces"),
        ("deny", "* /private/", "only that directory"),
        ("allow", "GET /**/simple/", None),
        ("match", "/v/release", "the volume's own path"),
    ],
)
def test_a_pattern_that_covers_less_than_it_seems_to_gets_a_warning(key, rule, warning):
    http = {"preset": "read-only", **({} if key == "match" else {key: [rule]})}
    paths = [{"match": [rule], "write": "deny"}] * (key == "match")
    policy = {"network": {"allow": [{"host": "a.test", "http": http}]}}
    policy["volumes"] = [{"url": "https://a.test/v", "paths": paths}]
    Path("p.json").write_text(json.dumps(policy))
    said = portcullis("policy", "check", "p.json")
    assert said.returncode == 0 and (warning in said.stderr if warning else not said.stderr)


def statuses(*lines):
    def status(line):
        with socket.create_connection(("a.test", 80)) as sock:
            fields = ["Content-Length: 0"] if line.startswith("POST") else []
            sock.sendall(head(line, *fields))
            return int(sock.makefile("rb").readline().split()[1])

    return [status(line) for line in lines]


def request(line, **fields):
    method, path = line.split(" ", 1)
    event = {"type": "request", "verdict": "allow", "reason_code": "request_rule"}
    peer = {"name": "a.test", "addr": ALLOWED, "port": 443}
    return {**event, **peer, "method": method, "path": path, **fields}


def refused(line, **fields):
    return request(line, **{"verdict": "deny", "reason_code": "no_request_rule", **fields})


def recorded(*requests):
    events = [request(line) if isinstance(line, str) else line for line in requests]
    policy = {"network": {"allow": [{"host": "a.test", "http": "log"}]}}
    return craft(call("a.test"), *events, start={"policy": policy})


def drafted(*requests):
    """The `http` key for those requests, under which they pass."""
    record = recorded(*requests)
    draft = Draft("--http", "--session", "job1", *record)
    assert not replay(draft.policy, *record)["job1"]["denials"]
    (rule,) = draft.allow
    return rule["http"]


def test_explain_and_test_agree_with_the_gateway(lab):
    policy, allow = {"volumes": [CLOSED]}, [{"host": "a.test", "http": RULES}]
    real = Inspected(policy=policy, allow=allow)
    assert dict(zip(REQUESTS, (s != 403 for s in real(statuses, *REQUESTS)))) == REQUESTS
    for line, allowed in REQUESTS.items():
        said = explain(line.replace(" ", " http://a.test"), policy=policy, allow=allow)
        assert said.split()[0] == ("allow" if allowed else "deny"), said

    logged = Inspected()
    assert 403 not in logged(statuses, *REQUESTS)
    found = denials(logged.finish(), policy, allow=allow)
    assert sorted(
        text.split(": ")[0].replace("request ", "").replace("a.test:80", "") for text in found
    ) == sorted(line for line, allowed in REQUESTS.items() if not allowed)
    assert denials(real.finish(), policy, allow=allow) == []


@rootless
def test_explain_names_the_rule_or_the_one_that_would_permit_it():
    allow = [{"host": "a.test", "http": RULES}, {"host": "log.test", "http": "log"}, "b.test"]
    cases = {
        "GET https://a.test/npm/x": 'rule "GET,HEAD /npm/**" in http.allow, at p.json:1:',
        " get  HTTPS://A.test:443/npm/private#x": 'rule "* /npm/private/**" in http.deny',
        "GET https://a.test/x/HEAD": 'rule "GET,HEAD /**/HEAD" in the preset git-fetch',
        "PUT https://a.test/a*b?token=x": 'permit it with "PUT /a\\\\*b" in the host\'s http.allow',
        "WEBSOCKET https://a.test/npm/x": "no request rule allows it",
        "GET https://a.test/npm/%2e%2e/x": "different ways: its path has a . or .. in it",
        "PUT https://log.test//x": "http: log allows every request",
        "PUT https://b.test/": "the host is not inspected",
        "GET https://a.test:8443/npm": "its host is not allowed",
    }
    for asked, wanted in cases.items():
        first, host = explain(asked, allow=allow).splitlines()
        assert wanted in first and "token" not in first and host.startswith("  its host: ")
    said = explain("PUT https://a.test/\x1b[2J", allow=allow)
    assert said.startswith("deny") and "\x1b" not in said
    said = explain("PUT https://a.test/x", "--json", allow=allow, policy={"mode": "audit"})
    assert (said["verdict"], said["permit"], said["inspected"]) == ("audit", "PUT /x", True)
    assert (said["host"]["verdict"], said["host"]["target"]) == ("allow", "a.test:443")


@rootless
def test_explain_takes_a_taint_a_proxy_and_an_address():
    allow = [{"host": host, "http": RULES} for host in ("a.test", "[2001:db8::1]:8080")]
    asked, kept = "GET https://a.test/npm", {"tainted": {"allow": ["a.test"]}}
    assert "tainted.allow does not keep it" in explain(asked, "--tainted", allow=allow)
    assert explain(asked, "--tainted", allow=allow, policy=kept).startswith("allow")
    assert explain("PUT https://a.test/", "--tainted", allow=allow, policy=kept).startswith("deny")
    assert explain(asked, "--proxied", allow=allow, proxies=["p.test:3128"]).startswith("allow")
    assert "in http.deny" in explain("GET http://[2001:db8::1]:8080/npm/private", allow=allow)


@rootless
@pytest.mark.parametrize(
    "asked, settings, verdict",
    [
        ("MKCOL /v/a", {}, "deny"),
        ("MKCOL /v/a", {"mode": "audit"}, "audit"),
        ("MKCOL /va", {}, "allow"),
        ("DELETE /", {}, "deny"),
        ("PROPFIND /v/", {}, "allow"),
        ("GET /v/remote/a", {"pull_through": ["remote/**"]}, "deny"),
        ("POST /v/-/npm/v1/security/audits/quick", {"layout": "npm"}, "allow"),
        ("PUT /v/@a%2Fb", {"layout": "npm", "paths": [{"match": "@a", "write": "allow"}]}, "allow"),
    ],
)
def test_explain_counts_a_volumes_write_deny(asked, settings, verdict):
    volumes = [{"url": "https://a.test/v", "name": "cache", "write": "deny", **settings}]
    asked = asked.replace(" ", " https://a.test")
    said = explain(asked, "--json", allow=["a.test"], policy={"volumes": volumes})
    assert (said["verdict"], said["volume"]) == (verdict, None if verdict == "allow" else "cache")


@rootless
@pytest.mark.parametrize(
    "asked, message",
    [
        ("FETCH https://a.test/", "is not a method"),
        ("GET a.test/x", "begin it with https://"),
        ("GET https://*.a.test/", "one host and one port"),
        ("GET https://me:secret@a.test/", "no user or password"),
    ],
)
def test_explain_says_what_is_wrong_with_a_request(asked, message):
    said = portcullis("policy", "explain", policy_file(allow=["a.test"]), asked)
    assert said.returncode == 125 and message in said.stderr and "secret" not in said.stderr


def test_request_rules_for_a_host_that_was_not_inspected_are_a_gap(lab):
    def gaps(job, http):
        allow = [{"host": "a.test", "http": http}, {"host": "uncalled.test", "http": http}]
        return replay({"network": {"allow": allow}}, *naming(job))[job.name]["gaps"]

    command = f"{CURL} https://a.test/"
    for unread in (run(command, "--allow", "a.test"), run(command, "--audit")):
        assert gaps(unread, RULES) == [
            "its requests to a.test:443 were not recorded, as that host was not inspected"
        ]
        assert gaps(unread, "log") == []
    assert gaps(inspected(command), RULES) == []


@rootless
def test_a_replay_folds_a_flood_and_tells_what_the_record_lacks():
    flood = [f"PUT /p{n}" for n in range(300)]
    cut = [request("GET /a", path_truncated=True, query=query) for query in (None, "q")]
    record = recorded(*flood, *cut, "MOVE /v/a", "MKCOL /\x1b[2J")
    outcome = replay({"network": {"allow": [{"host": "a.test", "http": RULES}]}}, *record)["job1"]
    assert [denial["what"] for denial in outcome["denials"]][4:] == [
        "request PUT a.test:443/p4",
        "request PUT a.test:443, other paths",
        "request GET a.test:443/a",
        r"request MKCOL a.test:443/\x1b[2J",
    ]
    assert outcome["gaps"] == [
        "the whole path of a request to a.test:443 was not recorded",
        "the Destination of a MOVE or a COPY to a.test:443 was not recorded",
    ]


def test_a_replay_knows_that_an_inspected_port_takes_only_http(lab):
    def call_ssh():
        with socket.create_connection(("a.test", 22)) as sock:
            return talk(sock, b"\0\1\2\3" * 4)

    plain, real = Session(allow=["a.test:22"]), Inspected()
    assert plain(call_ssh) == b"\0\1\2\3" * 4 != real(call_ssh)
    assert real.alerts() == ["not_web"]
    assert denials(plain.finish(), **network()) == [
        "upload to a.test:22: a.test:*: neither TLS nor HTTP"
    ]


@rootless
def test_a_connection_that_carried_no_request_breaks_only_a_policy_that_reads_it():
    unanswered = request("GET /", reason_code="no_answer")
    not_web = request("GET /", reason_code="not_web", reason="not HTTP", verdict="audit")
    record = recorded(*({**event, "method": None, "path": None} for event in (unanswered, not_web)))
    for rule, wanted in (("a.test", []), ({"host": "a.test", "http": RULES}, ["not HTTP"])):
        outcome = replay({"network": {"allow": [rule]}}, *record)["job1"]
        assert ([denial["reason"] for denial in outcome["denials"]], outcome["gaps"]) == (
            wanted,
            [],
        )


def test_a_replay_judges_volumes_behind_a_url(place):
    def outcome(job, url=place.url, **settings):
        policy = {"network": {"allow": ["a.test:*"]}, "volumes": [{"url": url, **settings}]}
        return replay(policy, *naming(job))[job.name]

    writer = done(place, "MKCOL in/", "PUT in/note", group="forks")
    reader = done(place, "GET in/note", group="main")
    assert (
        outcome(writer)["denials"]
        == outcome(reader, foreign="deny", trust=["forks"])["denials"]
        == []
    )
    for url in (place.url, f"{place.url}/in", place.url.rsplit("/", 1)[0]):
        found = outcome(writer, url, write="deny")["denials"]
        assert "write cache:in/note" in [denial["what"] for denial in found]
        assert "read cache:in/note" in outcome(reader, url, foreign="taint")["tainted"]
    assert outcome(reader, foreign="taint")["gaps"] == []
    assert "layout" in outcome(reader, foreign="taint", layout="npm")["gaps"][0]
    elsewhere = outcome(reader, f"{place.url}x", foreign="taint")
    assert not elsewhere["tainted"] and "was not recorded" in elsewhere["gaps"][0]


def test_a_job_runs_under_its_drafted_request_rules_and_no_other_request_does(lab):
    command = f"{CURL} https://a.test/a%20b?x=1 && {CURL} -d x http://a.test/c && {CURL} bad.test"
    job = run(command, **network("log", "a.test", "bad.test"))
    draft = Draft("--http", *naming(job))
    assert draft.allow == [
        {"host": "a.test:443", "http": {"allow": ["GET /a b"]}},
        {"host": "a.test:80", "http": {"allow": ["POST /c"]}},
        "bad.test:80",
    ]
    assert draft.line("POST /c").endswith("# curl") and "was not inspected" in draft.text
    draft.passes(command)
    other = run(f"{CURL} -d x https://a.test/c", "--policy", "draft.yaml")
    assert other.alerts() == ["no_request_rule"]

    plain = Draft(*naming(job))
    assert plain.allow == ["a.test", "bad.test:80"] and "upstream_ca" not in plain.network
    assert "'policy learn --http' drafts them" in plain.text
    again = Draft("--http", *naming(plain.passes(command)))
    assert again.allow == plain.allow
    assert "no requests were recorded" in again.warnings and "http: log" in again.warnings


def test_requests_through_a_proxy_and_to_an_address_are_drafted(lab, proxy):
    through = f"--proxy http://{PROXY_LOGIN}@proxy.test:{PROXY_PORT}"
    command = f"{CURL} {through} https://a.test/a && {CURL} -H 'Host: x.test' {ALLOWED}/b"
    address = {"host": f"{ALLOWED}:80", "http": "log"}
    job = run(command, **network("log", "a.test", address, proxies=[f"proxy.test:{PROXY_PORT}"]))
    draft = Draft("--http", *naming(job))
    assert draft.allow == [
        {"host": f"{ALLOWED}:80", "http": {"allow": ["GET /b"]}},
        {"host": "a.test:443", "http": {"allow": ["GET /a"]}},
    ]
    draft.passes(command)


@pytest.mark.heavy
def test_an_install_by_npm_becomes_two_rules(lab, www):
    names = [f"tiny{n}" for n in range(12)]
    for name in names:
        packages.publish_npm(www, name)
    npm = packages.npm(lab, www).replace(f"--cafile={lab.certificate}", "--cafile=$SSL_CERT_FILE")
    command = (
        f"rm -rf .npm node_modules package*; echo {{}} >package.json; {npm} i {' '.join(names)}"
    )
    job = inspected(command, host=packages.HOST)
    assert job.status == 0, job.stderr
    draft = Draft("--http", *naming(job))
    reads, *audits = draft.allow[0]["http"]["allow"]
    assert reads == f"GET /{www.name}/*" and all("/-/npm/v1/security/" in rule for rule in audits)
    draft.passes(command)
    assert Path("node_modules/tiny11/package.json").exists()


def test_a_volume_behind_a_url_is_drafted_as_one(place, volume):
    options = keys(place.url, layout="npm", foreign="taint")
    options["policy"]["volumes"].append({"path": str(volume)})
    command = f"{CURL} -f -T /etc/passwd {place.url}/pad"
    draft = Draft(*naming(run(command, **options)))
    assert draft.policy["volumes"] == [
        {"path": str(volume)},
        {"url": place.url, "name": "cache", "layout": "npm"},
    ]
    assert draft.text.count("copy its settings") == 1 and draft.text.endswith("settings here\n")
    assert draft.network["upstream_ca"] == options["upstream_ca"]
    draft.passes(command)


def test_no_rule_is_drafted_or_advised_for_a_request_after_an_unexpected_file(place):
    def obey(*flags):
        steps = [f"{place.url}/ok/{n}" for n in range(12)] + [f"{place.url}/orders"]
        steps += [f"{place.url}/ok/0", f"{place.url}/ok/loot", f"-X DELETE {place.url}/ok/0"]
        options = keys(place.url, expect=["ok/**"])
        options["allow"] = [{"host": "a.test:*", "http": {"preset": "read-only"}}]
        return run("; ".join(f"{CURL} {step}" for step in steps), *flags, **options)

    done(place, "PUT orders")
    said = obey().stderr
    assert "no rule is offered" in said and "cache:orders" in said and "permit it" not in said
    draft = Draft("--http", *naming(obey("--audit")))
    top = f"/{place.path.name}"
    assert draft.allow[0]["http"] == {"allow": [f"GET {top}/ok/*"], "deny": [f"GET {top}/ok/loot"]}
    assert "cache:orders" in draft.line("request DELETE")


def install(top):
    names = [f"pkg{n}" for n in range(300)] + [f"@scope%2fpkg{n}" for n in range(30)]
    tarballs = [f"{name.replace('%2f', '/')}/-/pkg-1.0.0.tgz" for name in names]
    paths = [f"GET {top}/{path}" for path in names + tarballs]
    return [*paths, f"POST {top}/-/npm/v1/security/advisories/bulk"]


@rootless
@pytest.mark.parametrize(
    "requests, wanted",
    [
        (install("/npm"), ["GET /npm/**", "POST /npm/-/npm/v1/security/advisories/bulk"]),
        (install(""), "npm-install"),
        (install("")[:-1], ["GET /**"]),
        ([f"GET /r{n}/info/refs" for n in range(9)] + ["POST /r1/git-upload-pack"], "git-fetch"),
        (["GET /r/info/refs", "POST /r/git-upload-pack"], None),
        ([f"GET /pypi/p{n}/json" for n in range(9)] + ["GET /"], ["GET /", "GET /pypi/*/json"]),
        ([f"PUT /c/{a}/{b}" for a in "abcdef" for b in "abcdef"], ["PUT /c/*/*"]),
        (["HEAD /a/", "GET /a", "GET /a-b", "GET /a/b"], ["GET /a-b", "GET /a/b", "GET,HEAD /a"]),
        ([f"GET /v2/app/blobs/sha256:{'0f' * 32}"], ["GET /v2/app/blobs/*"]),
        (["GET /p/a%2Fb/c", "MOVE /d/a"], ["GET /p/**", "MOVE /d/**"]),
        (["GET /*", "GET /a%2541%20"], ["GET /\\*", "GET /a[%]41[ ]"]),
        (
            ['GET /a",%23 **/b', "GET /c/%ff", "GET /d/\u202e"],
            ['GET /a",# \\*\\*/b', "GET /c/*", "GET /d/*"],
        ),
        ([request("GET /ws/a", websocket=True)], ["WEBSOCKET /ws/a"]),
        ([refused("PUT /a")], ["OPTIONS /"]),
    ],
)
def test_paths_are_folded_into_few_rules(requests, wanted):
    key = "preset" if isinstance(wanted, str) else "allow"
    assert drafted(*requests) == {key: wanted or requests}


@rootless
def test_a_few_keys_of_a_compiler_cache_stand_for_all():
    keys = [f"GET /ccache/{n}e/a{n}mhfo6tnigvb6f6a6tht0s0rqor8da" for n in range(2)]
    assert drafted(*keys) == {"allow": ["GET /ccache/*/*"]}
    bazel = [f"GET /{kind}/{'ab12' * 16}" for kind in ("ac", "cas")]
    assert drafted(*bazel) == {"allow": ["GET /ac/*", "GET /cas/*"]}


@rootless
def test_a_pattern_does_not_let_in_what_was_denied():
    by_rule = refused(
        "GET /npm/private/a", reason_code="request_rule", request_rule="* /npm/private/**"
    )
    too_wide = refused("GET /npm/b", reason_code="request_rule", request_rule="GET /**")
    http = drafted(
        *install("/npm"), by_rule, too_wide, refused("PUT /npm/c"), refused("GET /npm/pkg1")
    )
    assert http["deny"] == ["* /npm/private/**", "GET /npm/b"]
    flood = [refused(f"GET /a/no{n}") for n in range(1001)]
    wanted = [f"GET /a/{n}" for n in range(10)]
    assert drafted(*wanted, *flood) == {"allow": wanted}


@rootless
def test_what_no_rule_can_name_is_left_out_and_said():
    odd = ["GET /a//b", "BREW /pot", "GET,PUT /a", request("GET /long", path_truncated=True)]
    policy = {"network": {"upstream_ca": ["/missing.pem"]}}
    events = [request(line) if isinstance(line, str) else line for line in odd]
    record = craft(call("a.test"), request("GET /ok"), *events, start={"policy": policy})
    draft = Draft("--http", "--session", "job1", *record)
    assert draft.allow[0]["http"] == {"allow": ["GET /ok"]}
    assert draft.text.count("no request rule can name it") == len(odd)
    assert "also called uninspected" in draft.text and "/missing.pem" in draft.text


@rootless
@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_no_field_of_a_request_can_add_a_rule(text):
    fields = ("name", "method", "path", "query", "proxy", "comm")
    events = [{**request("GET /a"), field: text} for field in fields]
    events += [request(f"GET /a/{quote(text, safe='')}"), refused("GET /a/x")]
    events += [refused("GET /a/y", reason_code="request_rule", request_rule=f"GET /a/{text}")]
    draft = Draft("--http", "--session", "job1", *recorded(*events))
    rules = [rule for rule in draft.allow if rule["host"] != "__proto__:443"]
    assert [rule["host"] for rule in rules] == ["a.test:443"]
    assert set(rules[0]["http"].get("deny", [])) <= {"GET /a/x", "GET /a/y"}
    assert all(rule.startswith("GET /a") for rule in rules[0]["http"]["allow"])
    assert draft.text.replace("\n", "").isprintable()
