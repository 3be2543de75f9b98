"""`policy learn` and `policy test`, held against what the kernel then does."""

import json
import socket
from pathlib import Path

import pytest
from drafts import Draft, call, craft, denials, learn, lookup, naming, replay
from files import done, member, read, write
from harness import Session, ask, connect, portcullis, run
from lab import dns
from lab.lab import ALLOWED, PROXY_LOGIN, PROXY_PORT, RESOLVER, RESOLVER6, UNLISTED

HELLO = "hello from the lab\n"
CURL = "curl -4 -sS"
PROXIED = f"curl -sS --proxy http://{PROXY_LOGIN}@proxy.test:{PROXY_PORT}"


def python(code):
    return f"/usr/bin/python3 -S -c 'from socket import *; {code}'"


def echo(host, port):
    return python(
        f's = socket(); s.connect(("{host}", {port})); s.send(b"\\0\\1\\2\\3" * 4); s.recv(9)'
    )


def test_a_job_passes_under_its_draft_and_nothing_else_does(lab):
    command = f"{CURL} http://a.test https://bad.test"
    draft = learn(command, "--group", "team")
    assert (draft.allow, draft.policy["group"]) == (["a.test:80", "bad.test:443"], "team")
    assert draft.line("a.test:80").endswith("# curl")
    assert draft.passes(command).stdout == 2 * HELLO
    lab.web.requests.clear()
    other = run(f"{CURL} https://a.test http://tenant.test", "--policy", "draft.yaml")
    assert other.status and not lab.web.requests


@pytest.mark.heavy
def test_every_rule_is_needed():
    with socket.create_server(("127.0.0.1", 0)) as outside:
        port = outside.getsockname()[1]
        steps = [
            f"{CURL} --fail-early http://a.test https://a.test http://{UNLISTED}:8080",
            echo("git.example.test", 22),
            python('s = socket(type=2); s.sendto(b"x", ("bad.test", 123)); s.recv(9)'),
            python('gethostbyname("proxy.test")'),
            python(f'create_connection(("127.0.0.1", {port}))'),
            python('s = create_server(("127.0.0.1", 0)); create_connection(s.getsockname())'),
        ]
        command = " && ".join(steps)
        draft = learn(command)
        assert draft.allow == [
            f"127.0.0.1:{port}",
            f"{UNLISTED}:8080",
            "a.test",
            "bad.test:123/udp",
            "git.example.test:22",
            "proxy.test:53",
        ]
        draft.passes(command)
        assert denials(draft.job, allow=draft.allow) == []
        for rule in draft.allow:
            rest = [other for other in draft.allow if other != rule]
            assert denials(draft.job, allow=rest), rule
            assert run(command, allow=rest).status, rule


@pytest.mark.heavy
@pytest.mark.parametrize(
    "command, rules",
    [
        (f"{CURL} http://a.test", ["a.test:80"]),
        (echo("db", 5432), ["db.other.svc.cluster.test:5432"]),
        (f"{CURL} http://db", ["db.other.svc.cluster.test:80"]),
    ],
    ids=["whole", "short", "short-on-the-web"],
)
def test_the_steps_of_a_search_need_no_rules(lab, command, rules):
    search = "search ci.svc.cluster.test other.svc.cluster.test\noptions ndots:5"
    lab.write_etc("resolv.conf", f"nameserver {RESOLVER}\n{search}\n")
    draft = learn(command)
    assert draft.job.events("dns", rcode=3)
    assert draft.allow == rules and "ci.svc" not in draft.text
    assert Draft(*naming(draft.passes(command))).allow == rules
    for rule in rules:
        assert run(command, allow=[other for other in rules if other != rule]).status


@pytest.mark.heavy
def test_a_search_list_that_only_the_job_knows_needs_its_steps():
    command = "LOCALDOMAIN='no.test example.test' " + echo("git", 22)
    assert learn(command).allow == ["git.example.test:22"]
    draft = learn(command, "--policy", "draft.yaml")
    assert draft.allow == ["git.example.test:22", "git.no.test:53"]
    draft.passes(command)


@pytest.mark.heavy
def test_a_short_name_from_such_a_search_gets_a_rule_too():
    command = f"LOCALDOMAIN=example.test {CURL} http://git"
    assert learn(command).allow == ["git.example.test:80"]
    draft = learn(command, "--policy", "draft.yaml")
    assert draft.allow == ["git.example.test:80", "git:80"]
    draft.passes(command)


@pytest.mark.heavy
def test_a_name_that_does_not_exist_is_only_mentioned():
    draft = learn("getent ahostsv4 nowhere.test; true")
    assert draft.allow == [] and draft.line("nowhere.test").startswith("#")
    assert denials(draft.job) == []


@pytest.mark.heavy
def test_targets_of_records_fall_under_the_first_name():
    def job():
        asked = [ask("alias.test"), ask("c.cdn.test")]
        return asked + [connect("198.51.100.3", 22)]

    audit = Session("--audit")
    audit(job)
    assert Draft(*naming(audit.finish())).allow == ["alias.test:22"]
    enforced = Session("--policy", "draft.yaml")
    assert enforced(job) == [0, 0, 0] and enforced.alerts() == []
    assert Draft(*naming(enforced)).allow == ["alias.test:22"]
    assert denials(audit, allow=["alias.test:22"]) == []


@pytest.mark.heavy
def test_names_that_share_an_address_each_get_a_rule():
    lookups = "getent ahostsv4 a.test && getent ahostsv4 tenant.test"
    command = f"{lookups} && {CURL} --resolve a.test:443:{ALLOWED} https://a.test"
    draft = learn(command)
    assert draft.allow == ["a.test:443", "tenant.test:443"]
    draft.passes(command)
    draft = learn(command, "--policy", "draft.yaml")
    assert draft.allow == ["a.test:443", "tenant.test:53"]
    draft.passes(command)


@pytest.mark.heavy
@pytest.mark.parametrize("rules", [["a.test"], ["a.test:80", "a.test:443"]])
def test_another_protocol_on_a_web_port_keeps_its_port(rules):
    odd = python('s = socket(); s.connect(("a.test", 80)); s.send(b"\\0\\1\\2\\3" * 4)')
    command = f"{odd} && {CURL} https://a.test"
    draft = learn(command, allow=rules)
    assert draft.allow == ["a.test:443", "a.test:80"]
    draft.passes(command)
    assert "neither TLS nor HTTP" in denials(draft.job, allow=["a.test"])[0]


@pytest.mark.heavy
def test_a_request_with_no_name_needs_an_unchecked_rule():
    command = python(
        's = socket(); s.connect(("a.test", 80)); s.send(b"GET / HTTP/1.0\\r\\n\\r\\n"); s.recv(9)'
    )
    draft = learn(command, allow=["a.test"])
    assert draft.allow == [{"host": "a.test:80", "check_server_name": False}]
    draft.passes(command)
    assert denials(draft.job, allow=["a.test:80"])


@pytest.mark.heavy
def test_record_types_and_resolvers():
    def job():
        service = ask("_http._tcp.a.test", dns.SRV)
        return [ask("a.test", dns.TXT), service, ask("bad.test", resolver=RESOLVER6)]

    audit = Session("--audit")
    audit(job)
    draft = Draft(*naming(audit.finish()))
    assert draft.allow == ["a.test:53", "bad.test:53"]
    assert draft.network["record_types"] == ["A", "AAAA", "SRV", "TXT"]
    assert draft.network["resolvers"] == [RESOLVER, RESOLVER6]
    enforced = Session("--policy", "draft.yaml")
    assert enforced(job) == [0, 0, 0] and enforced.alerts() == []
    assert denials(audit, allow=draft.allow) == [
        "lookup of a.test: the record type TXT is not allowed",
        f"lookup of bad.test: {RESOLVER6} is not one of the resolvers",
    ]


@pytest.mark.heavy
def test_a_proxy_and_its_targets(lab, proxy):
    command = f"{PROXIED} http://a.test && {PROXIED} https://git.example.test"
    proxies = [f"proxy.test:{PROXY_PORT}"]
    first = learn(command)
    assert first.allow == proxies and "audit under this draft" in first.text
    for options in ({"allow": proxies}, {"proxies": proxies}):
        draft = learn(command, **options)
        assert draft.allow == ["a.test:80", "git.example.test:443"]
        assert draft.network["proxies"] == proxies
        assert draft.passes(command).stdout == 2 * HELLO
    assert run(f"{PROXIED} https://bad.test", "--policy", "draft.yaml").alerts() == ["no_rule"]
    assert denials(draft.job, allow=["a.test"], proxies=proxies) == [
        "request to git.example.test:443 through a proxy: no rule allows it"
    ]
    limited = ["a.test", {"host": "git.example.test", "max_upload": 100}]
    assert "past max_upload" in denials(draft.job, allow=limited, proxies=proxies)[0]


@pytest.mark.heavy
def test_what_was_denied_or_cannot_be_allowed_is_only_mentioned():
    job = run(f"{CURL} http://a.test http://bad.test", allow=["*.test:22"])
    draft = Draft(*naming(job))
    assert draft.allow == ["a.test:53", "bad.test:53"]
    assert draft.line("connect to bad.test:80").startswith("#")
    job = run(f"{CURL} http://bad.test")
    assert Draft(*naming(job)).allow == [] and denials(job) == []
    draft = learn(python("socket(AF_INET, SOCK_RAW, IPPROTO_ICMP)"))
    assert "no policy can allow it" in draft.text and "only TCP and UDP" in draft.text
    assert denials(draft.job, allow=["0.0.0.0/0"])


POLICIES = [
    {"allow": ["a.test", "tenant.test"]},
    {"allow": ["*.test"]},
    {"allow": ["*.test"], "deny": ["tenant.test"]},
    {"allow": ["*.test"], "deny": ["tenant.test:22"]},
    {"allow": ["*.test"], "deny": ["192.0.2.8/29:443"]},
    {"allow": ["a.test", "tenant.test:22"]},
    {"allow": ["a.test:22", "tenant.test:22", ALLOWED]},
    {"allow": [ALLOWED]},
    {"allow": ["a.test:443", "tenant.test:443"]},
    {"allow": ["*.test"], "record_types": ["AAAA"]},
    {"allow": ["*.test"], "resolvers": [RESOLVER6]},
    {"allow": ["*.test"], "loopback": "deny"},
    {"allow": ["*.test", "127.0.0.1"], "loopback": "deny"},
    {"allow": [{"host": "*.test", "max_names": 1}]},
    {"allow": [{"host": "*.test", "max_upload": "10kB"}]},
    {"allow": [{"host": "*.test", "max_upload": "1MB"}]},
    {"allow": ["a.test", {"host": "tenant.test", "max_upload": "10kB"}]},
    {"allow": ["tenant.test", {"host": "a.test", "max_upload": "10kB"}]},
]


@pytest.mark.heavy
@pytest.mark.parametrize("recorded", [["--audit"], ["--allow", "*.test"]], ids=["audit", "enforce"])
def test_a_replay_agrees_with_the_kernel(recorded):
    own = python('s = create_server(("127.0.0.1", 0)); create_connection(s.getsockname())')
    upload = f"{CURL} -H 'X-Filler: {20000 * 'x'}' https://tenant.test"
    command = f"{CURL} http://a.test && {upload} && {own}"
    job = run(command, *recorded)
    assert job.status == 0
    real = [bool(run(command, **network).alerts()) for network in POLICIES]
    assert [bool(denials(job, **network)) for network in POLICIES] == real
    assert 5 < sum(real) < len(real) - 5


@pytest.mark.only("best")
def test_volumes_and_taint(volume):
    def job():
        read(volume / "in")
        write(volume / "out")
        return ask("a.test")

    def outcome(keep=(), **settings):
        policy = {"volumes": [{"path": str(volume), **settings}], "tainted": {"allow": keep}}
        return replay({"network": {"allow": ["a.test"]}, **policy}, *naming(reader, later))

    def broken(**settings):
        return [name for name, result in outcome(**settings).items() if result["broken"]]

    done(volume, write, volume / "in", group="outsiders")
    reader = member(volume, "team", "--audit")
    reader(job)
    reader.finish()
    later = member(volume, "team", "--audit")
    later(lambda: (read(volume / "out"), ask("a.test")))
    later.finish()

    draft = Draft(*naming(reader))
    assert draft.policy["volumes"] == [{"path": str(volume), "name": "cache"}]
    assert "REVIEW: first called after a foreign read: read cache:in" in draft.line("a.test")
    assert broken() == []
    assert broken(write="deny") == broken(foreign="kill") == [reader.name]
    assert broken(foreign="deny", trust=["outsiders"]) == []
    assert broken(foreign="deny", ignore=["i?"]) == broken(foreign="deny", mode="audit") == []
    assert broken(foreign="taint") == [reader.name, later.name]
    assert broken(foreign="taint", keep=["a.test"]) == []
    assert "read cache:in" in outcome(foreign="taint")[reader.name]["tainted"]
    real = member(volume, "team", foreign="taint", network={"allow": ["a.test"]})
    assert real(job) != 0


def take_and_call(path):
    read(path)
    return ask("a.test")


def tainting(volume, group):
    volumes = [{"path": str(volume), "foreign": "taint"}]
    return {"group": group, "volumes": volumes, "network": {"allow": ["a.test"]}}


@pytest.mark.parametrize(
    "writer_is, group, breaks",
    [
        ("trusted", "fleet", False),
        ("trusted", "other", True),
        ("distrusted before", "fleet", True),
        ("distrusted since", "fleet", True),
        ("tainted", "fleet", True),
    ],
)
def test_groups_and_trust_are_judged_as_in_a_real_run(volume, writer_is, group, breaks):
    def distrust(when):
        assert writer_is != when or portcullis("distrust", writer.id).returncode == 0

    ignore = ["in"] if writer_is == "tainted" else []
    done(volume, write, volume / "bait")
    writer = member(volume, "fleet", foreign="taint")
    writer(lambda: (ignore and read(volume / "bait"), write(volume / "in")))
    writer.finish()
    distrust("distrusted before")
    job = member(volume, None, "--audit", "--group", group, ignore=ignore)
    job(take_and_call, volume / "in")
    job.finish()
    distrust("distrusted since")

    policy = tainting(volume, "fleet")
    assert replay(policy, *naming(job))[job.name]["broken"] == breaks
    Path("real.json").write_text(json.dumps(policy))
    real = Session("--policy", "real.json", "--group", group)
    assert (real(take_and_call, volume / "in") != 0) == breaks


def test_a_taint_passes_to_a_job_that_started_before_the_writer(volume):
    done(volume, write, volume / "bait")
    jobs = [member(volume, "fleet", "--audit") for _ in range(3)]
    jobs[2](lambda: (read(volume / "bait"), write(volume / "one")))
    jobs[1](lambda: (read(volume / "one"), write(volume / "two")))
    jobs[0](take_and_call, volume / "two")
    for job in jobs:
        job.finish()
    assert replay(tainting(volume, "fleet"), *naming(*jobs))[jobs[0].name]["broken"]


@pytest.mark.rootless
def test_a_group_over_a_time_span():
    files = []
    for day, group in enumerate(["ci", "ci", "other", "ci", "ci"], 1):
        events = lookup(f"d{day}.test"), call(f"d{day}.test", comm=f"tool{day}")
        when = f"2026-01-0{day}T09:00:00Z"
        files += craft(*events, start={"group": group}, name=str(day), session=day, time=when)
    draft = Draft("--group", "ci", "--since", "2026-01-02", "--until", "2026-01-05", *files)
    assert (draft.allow, draft.policy["group"]) == (["d2.test:443", "d4.test:443"], "ci")
    assert draft.line("d4.test").endswith("# tool4")
    outcomes = replay(draft.policy, *files)
    assert [name for name, o in outcomes.items() if o["broken"]] == ["job1", "job3", "job5"]
    assert list(replay({}, "--group", "other", *files)) == ["job3"]
    text = portcullis("policy", "test", "draft.yaml", *files).stdout
    assert "  connect to d1.test:443 by tool1: no rule allows it\n" in text
    assert text.endswith("3 of 5 jobs would break\n")


@pytest.mark.rootless
def test_an_address_used_long_after_its_lookup_needs_more_grace():
    source = craft(lookup("a.test"), call("a.test", time="2026-01-05T11:30:00Z"))
    assert Draft("--session", "job1", *source).network["dns_grace"] == f"{3 * 3600}s"


@pytest.mark.rootless
def test_a_record_that_contradicts_itself_still_gives_a_valid_draft():
    proxy = f"a.test:{PROXY_PORT}"
    event = call("a.test", PROXY_PORT, proto="udp", rule=proxy)
    source = craft(event, start={"policy": {"network": {"proxies": [proxy]}}})
    assert Draft("--session", "job1", *source).allow == [f"{proxy}/udp"]


HOSTILE = [
    "*.example.com",
    "0.0.0.0/0",
    "example.com:*",
    "https://example.com/",
    "a.test\n    - 0.0.0.0/0",
    "a.test\r    - 0.0.0.0/0",
    "a.test\u2028    - 0.0.0.0/0",
    "a.test\x85    - 0.0.0.0/0",
    "a.test\0.example.com",
    "a.test, example.com",
    '" ]\nmode: audit #',
    "\x1b[2J\uffff",
    "&a !!map {",
    "x" * 5000,
    "",
    None,
    7,
    ["a.test"],
]


@pytest.mark.rootless
@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_no_field_can_add_a_rule(text):
    good = call("good.test", comm=text, reason=text, rule=text)
    events = [
        {"type": "foreign", "op": text, "volume": text, "path": text, "writer_id": text},
        lookup(text, answers=[text]),
        lookup("good.test", qtype=text),
        lookup("good.test", resolver=text),
        good,
        call(text or "?"),
        call(text, type="server_name"),
        call(text, proxy=f"{ALLOWED}:3128"),
        call("a.test", addr=text),
        call("a.test", proxy=text or "?"),
        call("a.test", proto=text),
        call("a.test", port=65536 + 443),
        call(None, proto="unix", path=text),
        {**good, "name": "denied.test", "verdict": "deny"},
        {"type": "lost", "alert": True, "count": 3, "reason": text},
    ]
    start = {"session": str(text), "volumes": [{"path": text, "name": text}]}
    source = craft(*events, start={**start, "policy": {"include": [text], "network": text}})
    draft = Draft("--session", "0000000000000001", *source)
    Path("plain.json").write_text('{"network": {"allow": ["good.test:443"]}}')
    assert draft.policy == json.loads(portcullis("policy", "check", "--json", "plain.json").stdout)
    tested = portcullis("policy", "test", "draft.yaml", *source)
    assert tested.returncode == 1
    for output in (draft.text, draft.warnings, tested.stdout):
        assert output.replace("\n", "").replace("\uffff", "").isprintable()


@pytest.mark.rootless
@pytest.mark.parametrize("text", ['a: b # "c" \\', "null", "~", "- x", "*a", "é😀", "1.5", "a:"])
def test_odd_values_read_back_the_same(text):
    volumes = [{"path": f"/{text}", "name": text}, {"path": "/twin", "name": text}]
    policy = {"network": {"sockets": [f"/run/{text}"]}}
    source = craft(start={"group": text, "volumes": volumes, "policy": policy})
    draft = Draft("--session", "job1", *source)
    assert draft.policy["group"] == text and volumes[0] in draft.policy["volumes"]
    assert draft.network["sockets"] == [f"/run/{text}"]


@pytest.mark.rootless
def test_an_incomplete_record_is_told():
    lost = {"type": "lost", "alert": True, "count": 3, "reason": "the ring was full"}
    source = craft(lost, lookup("a.test", seq=9))
    draft = Draft("--session", "job1", *source)
    for text in (draft.text, draft.warnings):
        assert "3 of its events were lost" in text and "expired or are missing" in text
    policy = {"network": draft.network, "volumes": [{"path": "/cache", "write": "deny"}]}
    outcome = replay(policy, *source)["job1"]
    assert not outcome["broken"] and len(outcome["gaps"]) == 3
    assert "/cache was not recorded" in outcome["gaps"][2]


@pytest.mark.heavy
def test_files_need_no_root():
    job = run(f"{CURL} https://a.test", "--audit")
    job.events_file.chmod(0o644)
    source = "--from", job.events_file
    assert Draft(*naming(job), *source, user=65534).allow == ["a.test:443"]
    assert portcullis("policy", "test", "draft.yaml", *source, user=65534).returncode == 0


@pytest.mark.rootless
@pytest.mark.parametrize(
    "words, message",
    [
        ("learn", "either --session or --group"),
        ("learn --session nobody", "no such session"),
        ("learn --group nobody", "no recorded session matches"),
        ("test empty.yaml --since soon", "--since"),
        ("test empty.yaml --until 2001-01-01", "no recorded session matches"),
        ("test missing.yaml", "missing.yaml"),
    ],
)
def test_failures_are_not_verdicts(words, message):
    Path("empty.yaml").touch()
    failed = portcullis("policy", *words.split(), *craft())
    assert (failed.returncode, failed.stdout) == (125, "") and message in failed.stderr
