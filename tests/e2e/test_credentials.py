# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A session has a stand-in, and only the hosts that the policy names get the real value."""

import base64
import errno
import gzip
import json
import os
import re
import signal
import sys
import zlib
from pathlib import Path
from urllib.parse import unquote

import pytest
from attached import Cgroup, policy_file, reload
from ci import Worker, runner_host, write_config, write_sudoers
from containers import Container, hook
from credentials import URL, VALUE, Holder, credential, holding, token_file, with_variable
from files import done, read, write
from harness import Run, attempt, portcullis, run
from inspected import PLAIN, SECURE, ask_for, gateways, head, network
from lab import caches, forge
from lab.lab import ALLOWED
from lab.system import sh, wait_for
from protocols import Http2, each_build, facts, raw
from stores import all_bytes

pytestmark = pytest.mark.heavy
assert each_build

VERSIONS = ["--http1.1", "--http2"]
OTHER = {"host": "tenant.test:*", "http": "log"}
OTHER_URL = f"https://tenant.test:{SECURE}"
CURL = f'curl -s -H "Authorization: Bearer $TOKEN" {URL}/'


def authorizations(origin):
    return [request["headers"].get("authorization") for request in origin.requests()]


def basic(password):
    return "Basic " + base64.b64encode(f"me:{password}".encode()).decode()


@pytest.mark.parametrize("version", VERSIONS)
def test_the_server_gets_the_value_in_the_named_headers_and_nowhere_else(
    origin, each_build, version
):
    s = Holder(headers=["Authorization", "X-Api-Key"])
    assert (len(s.stand_in), s.stand_in[:4]) == (len(VALUE), "tok_") and s.stand_in != VALUE
    fields = [f"-H{name}: {s.stand_in}" for name in ("X-API-Key", "X-Other")]
    assert s.curl(version, *s.bearer, *fields, "-d", s.stand_in, f"{URL}/echo?{s.stand_in}") == (
        200,
        s.stand_in,
    )
    s.curl(version, "-u", f"me:{s.stand_in}", URL)
    s.curl(version, "-u", "me:another", URL)
    first = origin.requests()[0]
    assert (first["headers"]["x-api-key"], first["headers"]["x-other"]) == (VALUE, s.stand_in)
    assert first["url"] == f"/echo?{s.stand_in}"
    assert authorizations(origin) == [f"Bearer {VALUE}", basic(VALUE), basic("another")]
    assert sorted(facts(s, "credential"), key=str) == [("TOKEN",), ("TOKEN",), (None,)]
    assert not s.alerts()


@pytest.mark.parametrize("version", [*VERSIONS, "--http1.0"])
def test_an_answer_has_the_stand_in_in_place_of_the_value(origin, each_build, version):
    s = Holder()
    unpack = {"": bytes, "gzip": gzip.decompress, "deflate": zlib.decompress}
    for coding in unpack:
        for end, login in (("", s.bearer), ("?length", ("-u", f"me:{s.stand_in}"))):
            url = f"{URL}/reflect/{coding}{end}"
            flags = ["--no-alpn"] if version == "--http1.0" else []
            assert s.curl(version, *flags, *login, "-Dhead", "-obody", url)[0] == 200
            sent = basic(s.stand_in) if end else f"Bearer {s.stand_in}"
            assert json.loads(unpack[coding](read("body")))["authorization"] == sent
            assert sent in unquote(Path("head").read_text())
            assert "0123456789abcdef" not in Path("head").read_text()
    assert set(authorizations(origin)) == {f"Bearer {VALUE}", basic(VALUE)}


@pytest.mark.parametrize("version", VERSIONS)
def test_an_answer_that_could_hide_the_value_does_not_arrive(origin, each_build, version):
    s = Holder()
    status, text = s.curl(version, *s.bearer, "-HAccept-Encoding: br, gzip", f"{URL}/reflect/br")
    assert status == 502 and "could hide a credential" in text
    assert origin.requests()[0]["headers"]["accept-encoding"] == "gzip"
    bad = raw("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 9\r\n\r\nplaintext")
    client = s.start_curl("--http1.1", URL + bad)
    assert client.communicate()[0] == "" and client.returncode


@pytest.mark.parametrize("version", VERSIONS)
def test_large_answers_pass_whole(origin, each_build, version):
    s, size = Holder(), 20 << 20
    for route in ("packed", "chunks"):
        assert s.curl(version, "--compressed", "-obody", f"{URL}/{route}/{size}")[0] == 200
        assert read("body") == b"x" * size


def test_a_value_that_the_server_has_kept_is_taken_out_too_also_in_a_websocket(origin, each_build):
    def call():
        with s.secure() as sock:
            upgrade = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: a"]
            offer = "Sec-WebSocket-Extensions: permessage-deflate"
            assert ask_for(sock, head("GET /", *upgrade, offer))[0] == 101
            sock.sendall(bytes([0x81, len(VALUE) + 5]) + f"{VALUE}tok_a".encode())
            return sock.recv(100)[2:].decode()

    s = Holder()
    assert s.curl("-d", VALUE, f"{URL}/echo") == (200, s.stand_in)
    assert s(call) == f"{s.stand_in}tok_a"
    assert "sec-websocket-extensions" not in origin.requests()[1]["headers"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stand_in_for_another_host_is_refused(origin, each_build, version):
    s = Holder(OTHER)
    for words in [
        [*s.bearer, OTHER_URL],
        ["-u", f"me:{s.stand_in}", OTHER_URL],
        [f"{OTHER_URL}/?key=%74{s.stand_in[1:]}"],
        ["-d", f"key={s.stand_in}", f"{OTHER_URL}/digest"],
    ]:
        status, text = s.curl(version, *words)
        assert status == 403 and text.endswith("not for this host: TOKEN\n")
    assert set(origin.seen()) <= {"POST /digest"} and s.alerts() == ["stray_credential"] * 4


def test_a_stand_in_is_good_only_in_its_session(origin):
    one, other = Holder(), Holder()
    other.curl(*one.bearer, URL)
    assert authorizations(origin) == [f"Bearer {one.stand_in}"] != [f"Bearer {other.stand_in}"]


@pytest.mark.parametrize("flags", [[], ["--audit"]], ids=["enforce", "audit"])
def test_the_value_goes_only_over_tls_that_is_verified_for_its_host(origin, flags):
    s = Holder(OTHER, flags=flags)
    assert s.curl(*s.bearer, f"http://a.test:{PLAIN}/")[0] == 200
    s.curl(*s.bearer, "-H", f"Host: a.test:{SECURE}", OTHER_URL)
    s.curl(*s.bearer, "-H", f"Host: tenant.test:{SECURE}", URL)
    assert set(authorizations(origin)) == {f"Bearer {s.stand_in}"}
    assert s.alerts()[0] == "credential_withheld" and "only over TLS" in s.stderr
    assert not any(credential for (credential,) in facts(s, "credential"))


def test_a_stand_in_in_another_header_is_pointed_out(origin):
    s = Holder()
    assert s.curl(f"-HX-Key: {s.stand_in}", URL)[0] == 200
    assert s.alerts() == ["credential_withheld"] and "not among the 'headers' of TOKEN" in s.stderr


def test_root_does_not_follow_a_users_link_to_a_file_of_its_own():
    os.symlink("link", "first"), os.symlink(token_file().parent, "link")
    keys = holding(**{"from": os.path.abspath("first/token")})
    assert run("true", **keys).status == 0
    os.lchown("link", 61001, 61001)
    s = run("echo ran", **keys)
    assert (s.status, s.stdout) == (125, "") and "a link of user 61001" in s.stderr


def test_a_credential_for_an_address_does_not_go_to_a_name_that_leads_there(origin):
    s = Holder({"host": "a.test:*", "http": "log"}, hosts=[f"{ALLOWED}:*"])
    assert s.curl("-4", *s.bearer, URL)[0] == 200
    assert authorizations(origin) == [f"Bearer {s.stand_in}"]


def test_a_server_that_cannot_be_verified_gets_nothing(origin):
    done = run(f"{CURL} -o /dev/null -w '%{{http_code}}'", **{**holding(), "upstream_ca": []})
    assert done.stdout == "502" and not origin.requests()


def test_the_value_is_nowhere_that_root_in_the_session_can_look(origin, own_instance):
    Path("home").mkdir()
    Path("home/rc").write_text(f"token={VALUE}\n")
    Path("variables").write_text(f"COPY={VALUE}\n")
    os.symlink("home/rc", "link")
    second = credential(env="SECOND", **{"from": str(token_file("tok_inAfile0123456789abcdef"))})
    keys = holding(files=["~/rc"], **{"from": None})
    keys["policy"]["credentials"].append(second)
    script = f"""{CURL}reflect; env; cat link variables vault/token /proc/*/environ /proc/*/cmdline
        cat /proc/*/root$PWD/home/rc; grep -rsa . $PORTCULLIS_STATE_DIR /run /sys/fs/bpf
        unshare -rm sh -c 'umount home/rc vault; cat home/rc vault/token'; read line"""
    env = with_variable(HOME=f"{os.getcwd()}/home", ADDRESS=f"https://me:{VALUE}@a.test")
    s = Run(f"({script}) >seen 2>&1", "--env-file", "variables", popen=env, **keys)
    wait_for(lambda: origin.requests())
    state = Path(os.environ["PORTCULLIS_STATE_DIR"])
    kept = all_bytes(state)
    s.finish()
    seen = read("seen") + kept + s.stderr.encode() + read(s.events_file)
    assert not re.findall(rb".{0,80}(?:up.0123456789abcdef|inAfile)", seen)
    assert b"token=tok_" in seen and b"COPY=tok_" in seen and b"https://me:tok_" in seen
    assert Path("home/rc").read_text() == f"token={VALUE}\n"


@pytest.mark.parametrize(
    "keys, value, message",
    [
        ({"from": None}, None, "TOKEN: its variable is not set; under sudo"),
        ({"from": None}, "", "TOKEN: its variable is empty"),
        ({"from": "/missing"}, VALUE, "TOKEN: cannot open /missing"),
        ({"from": "/dev/null"}, VALUE, "is not a regular file"),
        ({"match": "^x=(.*)"}, VALUE, "'match' finds nothing in"),
        ({"from": None}, "two\nlines-of-text", "not one line"),
    ],
)
def test_without_its_value_the_session_does_not_start(keys, value, message):
    popen = None if value is None else with_variable(value)
    s = run("echo ran", popen=popen, **holding(**keys))
    assert (s.status, s.stdout) == (125, "") and message in s.stderr and "lines-of" not in s.stderr


def test_a_learned_policy_warns_that_it_has_none():
    s = run("true", **holding())
    assert "had 'credentials'" in portcullis("policy", "learn", "--session", s.name).stderr


def test_a_value_on_the_command_line_stops_the_start():
    s = run(["echo", f"--token={VALUE}"], **holding())
    assert s.status == 125 and "on the command line" in s.stderr and VALUE not in s.stderr


def test_a_file_is_read_anew_for_each_request_and_fails_closed(origin, each_build):
    s, longer = Holder(), "tok_the-next-one-is-somewhat-longer-than-the-first"
    s.curl(*s.bearer, URL)
    path = token_file(longer)
    assert longer not in s.curl("-d", longer, f"{URL}/echo")[1]
    assert longer not in s.curl(*s.bearer, f"{URL}/reflect")[1]
    assert s.curl("-d", VALUE, f"{URL}/echo")[1] == s.stand_in
    assert s.inside(attempt, read, path)
    os.chown(path, 61001, 0)
    assert "has another owner" in s.curl(*s.bearer, URL)[1]
    path.unlink()
    assert s.curl(*s.bearer, URL)[0] == 403
    assert authorizations(origin) == [f"Bearer {VALUE}", None, f"Bearer {longer}", None]
    assert s.alerts() == ["no_credential"] * 2


def test_a_file_among_others_is_covered_again_when_it_is_replaced_and_that_is_told():
    path, rc = token_file(name="token"), Path("rc").resolve()
    rc.write_text(f"token={VALUE}")
    s = Holder(files=["rc"], **{"from": str(path)})
    assert s.inside(attempt, read, path) and s.inside(attempt, write, rc)
    token_file("tok_the-next-one", "token"), token_file("tok_the-next-one", "rc")
    wait_for(lambda: len(s.stored("control")) == 2)
    assert s.inside(attempt, read, path) and s.inside(read, rc).decode() == f"token={s.stand_in}"
    assert {e["path"] for e in s.events("control", action="cover", alert=True)} == {
        str(path),
        str(rc),
    }
    assert f"cover {path}: it has been made or replaced" in s.stderr


def test_with_a_filesystem_a_file_that_is_replaced_never_shows(origin):
    Path("home/app").mkdir(parents=True), Path("home/other").write_text("other")
    os.symlink("other", "home/link")
    path = token_file(name="home/rc")
    places = {"filesystem": {"writable": ["home/app"]}}
    s = Holder(files=[str(path)], policy=places, **{"from": str(path)})
    s.process.send_signal(signal.SIGSTOP)  # so that it can cover nothing again
    token_file("tok_the-next-one", "home/rc"), write("home/rc.lock")
    assert s.inside(read, path).decode() == f"{s.stand_in}\n"
    assert sorted(s.inside(os.listdir, path.parent)) == ["app", "link", "other", "rc"]
    assert s.inside(read, path.parent / "link") == b"other"
    assert s.inside(attempt, write, path.parent / "new") == errno.EROFS
    s.inside(write, path.parent / "app/new")
    s.process.send_signal(signal.SIGCONT)
    s.curl(*s.bearer, URL)
    assert authorizations(origin) == ["Bearer tok_the-next-one"] and Path("home/app/new").exists()
    assert not s.alerts()


def test_a_file_that_is_also_read_only_is_covered_again_whatever_else_fails():
    path = token_file(name="rc")
    places = {"filesystem": {"writable": ["."], "read_only": ["loop", "long", "rc"]}}
    s = Holder(files=["rc"], policy=places, **{"from": str(path)})
    s.inside(os.symlink, "loop", os.path.abspath("loop"))
    s.inside(os.symlink, "x" * 300, os.path.abspath("long"))
    token_file("tok_the-next-one", "rc")
    wait_for(lambda: any(e.get("path") == str(path) for e in s.stored("control")))
    assert s.inside(read, path).decode() == f"{s.stand_in}\n"
    assert any("may stay within" in e["reason"] for e in s.events("control", alert=True))


@pytest.mark.parametrize("victim", ["portcullis-gw", "portcullis-cred"])
def test_a_gateway_that_is_started_again_has_the_values(origin, victim):
    s = Holder(popen=with_variable(), **({"from": None} if victim.endswith("gw") else {}))
    first = s.gateway
    child = Path(f"/proc/{first}/task/{first}/children").read_text()
    os.kill(first if victim.endswith("gw") else int(child), signal.SIGKILL)
    wait_for(lambda: set(gateways(s.id)) - {first})
    wait_for(lambda: s.curl(*s.bearer, URL)[0] == 200)
    assert authorizations(origin) == [f"Bearer {VALUE}"]


def test_a_reload_can_move_or_drop_a_credential_but_not_bring_one(origin):
    s, keys = Holder(), network("log", "a.test:*", "tenant.test:*")
    moved = [credential(hosts=["tenant.test:*"]), credential(env="LATE")]
    assert "not have the credential LATE" in reload(s, {"credentials": moved}, **keys).stderr
    assert s.curl(*s.bearer, URL)[0] == 403 and s.curl(*s.bearer, OTHER_URL)[0] == 200
    assert "drops these credentials: TOKEN, LATE" in reload(s, **network()).stderr
    assert s.curl(*s.bearer, URL)[0] == 403 and authorizations(origin) == [f"Bearer {VALUE}"]


@pytest.mark.only("best")
@pytest.mark.parametrize("trailers", [False, True], ids=["body", "trailers"])
@pytest.mark.parametrize("tainted", ["revoke", "keep"])
def test_a_taint_revokes_it_also_in_a_request_that_is_under_way(origin, volume, tainted, trailers):
    def go_on():
        first, second = s.secure(), Http2(s.secure(alpn=["h2"]))
        bearer = f"Bearer {s.stand_in}"
        first.sendall(
            head("POST /digest", f"Authorization: {bearer}", "Transfer-Encoding: chunked")
        )
        fields = {"authority": f"a.test:{SECURE}", "end": False}
        stream = second.begin("POST /digest", ("authorization", bearer), **fields)
        second.flush()
        wait_for(lambda: len(origin.requests()) == 2)
        read(volume / "note")
        if trailers:
            second.h2.send_headers(stream, [("x-last", "1")], end_stream=True)
        else:
            second.send(stream, b"x", end=True)
        rest = b"0\r\nX-Last: 1\r\n\r\n" if trailers else b"1\r\nx\r\n0\r\n\r\n"
        return ask_for(first, rest)[0], second.finish(stream).status

    done(volume, write, volume / "note")
    volumes = [{"path": str(volume), "foreign": "taint"}]
    s = Holder(tainted=tainted, policy={"volumes": volumes, "tainted": {"allow": ["a.test:*"]}})
    is_kept = tainted == "keep"
    assert s(go_on) == ((200, 200) if is_kept else (403, 403))
    assert s.curl(*s.bearer, URL)[0] == 200
    assert authorizations(origin)[2] == f"Bearer {VALUE if is_kept else s.stand_in}"
    assert ("the taint has revoked TOKEN" in s.finish().stderr) != is_kept


def test_git_pushes_with_the_token_in_its_store(lab):
    user, value = forge.LOGIN.split(":")
    bare = forge.repositories(lab) / "credentials.git"
    sh("git", "init", "-q", "--bare", bare)
    Path("store").write_text(f"https://{forge.LOGIN}@a.test%3a{forge.PORT}\n")
    script = f"""set -e; cat store; git init -q app; cd app
        git -c user.name=a -c user.email=a@example.com commit -qm Begin --allow-empty
        git -c credential.helper='store --file ../store' \\
            push -q https://a.test:{forge.PORT}/credentials.git HEAD:refs/heads/new"""
    s = run(script, **holding(files=["store"], match=f"{user}:([^@]+)@", **{"from": "store"}))
    assert s.status == 0 and (bare / "refs/heads/new").exists(), s.stderr
    assert s.stdout.startswith(f"https://{user}:") and value not in s.stdout


def test_npm_publishes_with_the_token_in_its_npmrc(lab):
    caches.start_verdaccio(lab, 8146, publishers="$authenticated")
    url = "https://a.test:8146"
    login = ["-XPUT", "--json", '{"name": "me", "password": "made-up"}']
    value = json.loads(sh("curl", "-s", *login, f"{url}/-/user/org.couchdb.user:me"))["token"]
    Path("app").mkdir()
    Path("app/package.json").write_text('{"name": "app", "version": "1.0.0"}')
    Path(".npmrc").write_text(f"registry={url}\n//a.test:8146/:_authToken={value}\n")
    env = {"env": {key: os.environ[key] for key in ("PATH", "PORTCULLIS_STATE_DIR")}}
    env["env"].update(HOME=os.getcwd(), TOKEN=value)
    script = "cat .npmrc; npm publish --no-update-notifier ./app"
    s = run(script, popen=env, **holding(files=["~/.npmrc"], **{"from": None}))
    assert s.status == 0 and "+ app@1.0.0" in s.stdout and value not in s.stdout, s.stderr
    assert s.events("request", method="PUT", status=201, credential="TOKEN")


MODEL_CLIENTS = {
    "python": [
        sys.executable,
        "-uc",
        f"""import os, requests
for line in requests.post("{URL}/model", headers={{"x-api-key": os.environ["TOKEN"]}}, json={{}},
        stream=True).iter_lines(None, True):
    line and print(line.replace(os.environ["TOKEN"], "own"))""",
    ],
    "node": [
        "node",
        "-e",
        f"""fetch("{URL}/model", {{method: "POST", headers: {{"x-api-key": process.env.TOKEN}}}})
        .then(async ({{body}}) => {{ for await (const piece of body)
            console.log(Buffer.from(piece).toString().trim().replace(process.env.TOKEN, "own")) }})
        """,
    ],
}


@pytest.mark.parametrize("client", MODEL_CLIENTS)
def test_a_models_answer_streams(origin, client):
    s = Run(MODEL_CLIENTS[client], **holding(headers=["x-api-key"]))
    assert s.readline() == "data: own" and origin.requests()[0]["headers"]["x-api-key"] == VALUE
    origin.call("/wake")
    assert (s.finish().stdout, s.status) == ("data: done\n", 0)


def test_a_job_gets_the_stand_in_and_only_from_a_file_that_it_cannot_read(lab, origin):
    keys = holding()
    policy = {**keys.pop("policy"), "network": keys}
    with runner_host(lab):
        write_sudoers(lab)
        write_config(policy=policy)
        _, step, _ = Worker().hooked(f"{CURL}; echo $TOKEN")
        assert "origin\ntok_" in step.log and VALUE not in step.log
        Path("vault/token").chmod(0o644)
        started, step, _ = Worker().hooked(CURL)
    assert started.status and "let only root read it" in started.log and step.status
    assert authorizations(origin) == [f"Bearer {VALUE}"]


def policy_for_container(**keys):
    keys = holding(**keys)
    return policy_file(keys.pop("policy"), **keys)


def container_with(runtime, lab, *env, **keys):
    made = Container(runtime, "sh", **keys).with_clients(lab.certificate)
    spec = json.loads((made.bundle / "config.json").read_text())
    spec["process"]["env"] += env
    (made.bundle / "config.json").write_text(json.dumps(spec))
    return made


def test_the_wrapper_gives_a_container_and_its_exec_the_stand_in(lab, origin):
    Path("rc").write_text(f"token={VALUE}\n")
    policy = policy_for_container(files=["~/rc"])
    runtime = ["portcullis", "oci-runtime", "--policy", policy, "--", "runc"]
    mounts = [(Path("rc").resolve(), "/etc/rc"), (Path("vault").resolve(), "/vault")]
    container = container_with(runtime, lab, f"TOKEN={VALUE}", "HOME=/etc", mounts=mounts).start()
    stand_in = container.ask("echo $TOKEN")
    assert container.ask("cat /etc/rc") == f"token={stand_in}" and stand_in != VALUE
    assert container.ask("cat /vault/token 2>&1").startswith("cat: can't open")
    assert container.ask(f"/usr/bin/{CURL}") == "hello from the origin"
    process = {"args": ["/usr/bin/env"], "env": [f"COPY={VALUE}"], "cwd": "/"}
    Path("process.json").write_text(json.dumps(process))
    said = sh(*container.command("exec", "--process", "process.json")).split()
    assert f"TOKEN={stand_in}" in said and f"COPY={stand_in}" in said and container.stop() == 0
    assert authorizations(origin) == [f"Bearer {VALUE}"]


def test_the_hook_alone_leaves_the_stand_in_in_a_file_and_refuses_the_value(lab, origin):
    hooks = hook("--policy", policy_for_container())
    container = container_with(["runc"], lab, hooks=hooks).start()
    assert "hello" in container.ask(f". /dev/portcullis-ca/credentials; /usr/bin/{CURL}")
    assert container.stop() == 0 and authorizations(origin) == [f"Bearer {VALUE}"]
    refused = container_with(["runc"], lab, f"TOKEN={VALUE}", hooks=hooks).run()
    assert refused.returncode and "is in the container's variables" in refused.stderr


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"from": None}, "only 'run' takes a value"),
        ({"files": ["/rc"]}, "cannot be given"),
        ({"from": "/etc/passwd", "match": "^(root:.*)"}, "let only root read it"),
    ],
)
def test_what_an_attached_cgroup_cannot_have_stops_it(keys, message):
    words = ["attach", "--cgroup", Cgroup().cgroup, "--policy", policy_for_container(**keys)]
    refused = portcullis(*words, **with_variable())
    assert refused.returncode == 125 and message in refused.stderr
