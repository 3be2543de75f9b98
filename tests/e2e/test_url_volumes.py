# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Volumes behind a URL: real tools on real servers, and `trace` and `volume` afterwards."""

import hashlib
import json
import os
import re
import shlex
import socket
from pathlib import Path

import pytest
from attached import reload
from drafts import naming, replay
from files import taken, writers
from harness import portcullis
from inspected import PLAIN, ask_for, head
from lab import caches, demo
from lab.system import wait_for
from url_volumes import Place, done, job, keys, member


def traced(argument):
    """Who wrote it, and who took it."""
    shown = portcullis("trace", "--json", argument)
    assert shown.returncode == 0, shown.stderr
    result = json.loads(shown.stdout)
    names = {s["session_id"]: s["session"] for s in result["sessions"]}
    return (
        {names[e["from"]] for e in result["edges"] if not e["to"]},
        {names[e["to"]] for e in result["edges"] if not e["from"]},
    )


def entries(word, *args):
    shown = portcullis("volume", word, "--json", *args)
    assert shown.returncode == 0, shown.stderr
    found = map(json.loads, shown.stdout.splitlines())
    return {e["path"]: {writer["session"] for writer in e["writers"]} for e in found}


def test_trace_names_who_made_each_name_and_who_read_it(place, own_instance):
    early = done(place, "PROPFIND  1")
    writer = done(place, "MKCOL board/", "MKCOL board/call%20home/", "PUT board/implied/f")
    lister, deep = done(place, "PROPFIND board/ 1"), done(place, "GET ?list-type=2")
    reader, above = done(place, "GET board/implied/f"), done(place, "PROPFIND  1")
    for argument in ("cache:board/call home", f"{place.url}/board/call%20home/"):
        assert traced(argument) == ({writer.name}, {lister.name, deep.name})
    assert traced("cache:board/implied") == ({writer.name}, {lister.name, deep.name})
    assert traced("cache:board/implied/f") == ({writer.name}, {reader.name, deep.name})
    exposed = portcullis("trace", "--exposed", "--session", writer.id).stdout.split()
    assert {lister.id, above.id} < set(exposed) and early.id not in exposed
    shown = portcullis("report", "--trace", writer.id).stdout
    assert "wrote cache:board" in shown and lister.name in shown


def test_a_name_that_several_sessions_had_gets_a_warning():
    for _ in range(2):
        portcullis("run", "--name", "retried", "--", "true")
    for words in (["trace", "--exposed", "--session"], ["distrust"]):
        assert "2 sessions are named retried" in portcullis(*words, "retried").stderr


def test_the_demo_replays_a_message_board(lab, webdav, own_instance, capfd):
    demo.show_boards(lab, webdav.root)
    shown = capfd.readouterr().out
    assert re.search(r"A-open \(.*: mkdir .*\n\n.*\n└─ B-open \(.*: list cache:open", shown)
    assert "tainted: list cache:tainting, written by A-tainting" in shown
    assert "MKCOL: 403" in shown and shown.count("install: 200") == 3


def test_volume_ls_and_accept(place, own_instance):
    good = done(place, "PUT d/good", "PUT gone", "DELETE gone", group="good")
    bad = done(place, "PUT d/bad", "MKCOL NOTE/", "PUT d/good")
    names = {"d": {good.name}, "d/bad": {bad.name}, "d/good": {good.name, bad.name}}
    assert entries("ls", "cache") == {".": set(), "NOTE": {bad.name}, **names}
    assert entries("ls", "cache:d") == entries("ls", f"{place.url}/d/") == names
    assert done(place, "GET d/bad", foreign="miss").statuses == [404]
    assert set(entries("ls", "--missed", place.url)) == {"d/bad"}
    shown = portcullis("volume", "ls", "--writer", good.id, "cache:d")
    assert shown.stdout.count(f"({good.id}, name only)") == 2 and "of 2 of these" in shown.stderr
    assert f"({bad.id})" in shown.stdout
    chosen = entries("accept", "--writer", bad.id, place.url)
    assert set(entries("ls", "cache")) == {".", "d", "d/good"}
    assert set(chosen) == {"NOTE", "d/bad", "d/good"}
    lines = ["GET d/bad", "GET d/good", "GET d/", "GET ?list-type=2"]
    assert not taken(done(place, *lines, group="good"))
    assert not taken(done(place, "GET d/bad", unknown="foreign"))
    refused = portcullis("volume", "quarantine", "--tainted", "cache")
    assert refused.returncode == 125 and "behind a URL" in refused.stderr


@pytest.mark.heavy
@pytest.mark.parametrize("tool", ["ccache", "sccache"])
def test_a_compiler_cache_builds_anew_what_an_untrusted_job_left(place, tool):
    def build(group):
        script = f"""set -e; export HOME=$(mktemp -dp $PWD) CCACHE_REMOTE_ONLY=1
            PATH={caches.TOOLS}/sccache/bin:$PATH
            export CCACHE_REMOTE_STORAGE={place.url} SCCACHE_WEBDAV_ENDPOINT={place.url}
            {tool} gcc -c a.c; rm a.o"""
        script += "; sccache --stop-server" * (tool == "sccache")
        return job(place.url, script, group, foreign="miss", trust=["main"])

    def wrote(result):
        return {e["path"] for e in result.events("file", op="write")} - {".sccache_check"}

    Path("a.c").write_text("int a;\n")
    os.utime("a.c", (1, 1))
    fork, main = build("fork"), build("main")
    assert writers(main) == {fork.name} and wrote(main) == wrote(fork) != set()
    later = build("main")
    assert not writers(later) and main.name in writers(later, "consume") and not wrote(later)
    assert fork.alerts() == main.alerts() == later.alerts() == []


@pytest.mark.heavy
def test_npm_with_verdaccio(lab):
    def npm(words, **settings):
        options = f"--registry {url} --//a.test:8144/:_authToken=made-up --no-update-notifier"
        script = f"HOME=$(mktemp -dp $PWD) npm {options} {words}"
        return job(url, script, layout="npm", **settings)

    url = "https://a.test:8144"
    caches.start_verdaccio(lab, 8144)
    published = {}
    for name, group in (("@acme/good", "main"), ("bad", "fork")):
        os.makedirs(name)
        Path(name, "package.json").write_text(json.dumps({"name": name, "version": "1.0.0"}))
        published[name] = npm(f"publish ./{name}", group=group)
        assert [(e["op"], e["path"]) for e in published[name].events("file")] == [("write", name)]
    os.mkdir("app"), os.chdir("app")
    Path("package.json").write_text("{}")
    clean = npm("install @acme/good", group="main", foreign="taint")
    assert not clean.alerts() and not clean.events("file")
    assert taken(clean, "consume")[0] == ("read", "@acme/good", published["@acme/good"].name)
    exposed = npm("install bad", group="main", foreign="taint", keep=["a.test:*"])
    assert taken(exposed, "taint") == [("read", "bad", published["bad"].name)]
    assert Path("node_modules/bad/package.json").exists()
    assert traced(f"{url}/bad/-/bad-1.0.0.tgz") == ({published["bad"].name}, {exposed.name})
    volume = {"url": url, "layout": "npm", "foreign": "miss"}
    missing = {"network": {"allow": ["a.test:*"]}, "volumes": [volume]}
    assert "read cache:bad" in str(replay(missing, *naming(exposed))[exposed.name]["denials"])
    assert writers(npm("search bad", group="main")) == {published["bad"].name}


def make_image(directory):
    """An image with no layers, as skopeo's `dir:` has it. Gives its manifest's digest."""

    def digest(text):
        return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"

    config = json.dumps({"os": "linux", "rootfs": {"type": "layers", "diff_ids": []}})
    kind = "application/vnd.oci.image.{}.v1+json".format
    blob = {"mediaType": kind("config"), "digest": digest(config), "size": len(config)}
    manifest = {"schemaVersion": 2, "mediaType": kind("manifest"), "config": blob, "layers": []}
    directory.mkdir()
    (directory / digest(config).removeprefix("sha256:")).write_text(config)
    (directory / "manifest.json").write_text(json.dumps(manifest))
    return digest(json.dumps(manifest))


@pytest.mark.heavy
def test_skopeo_with_docker_registry(lab):
    def skopeo(words, **settings):
        command = shlex.join([*caches.unpacked("registry", "skopeo"), "--insecure-policy"])
        return job("https://a.test:8145/v2", f"{command} {words}", layout="oci", **settings)

    caches.start_registry(lab, 8145)
    image, digest = "docker://a.test:8145/team/app", make_image(Path("image"))
    writer = skopeo(f"copy dir:image {image}:latest")
    assert "team/app/manifests/latest" in [event["path"] for event in writer.events("file")]
    for name in (":latest", f"@{digest}"):
        found = taken(skopeo(f"copy {image}{name} dir:pulled"))
        assert {path.split("/")[2] for _, path, _ in found} == {"manifests", "blobs"}
        assert {by for _, _, by in found} == {writer.name}
    assert taken(skopeo(f"list-tags {image}")) == [("list", "team/app/manifests", writer.name)]
    twice = "&".join([f"digest=sha256:{hashlib.sha256(b'').hexdigest()}"] * 2)
    start = "curl -sX POST -w '%header{location}' https://a.test:8145/v2/b/blobs/uploads/"
    pushed = job("https://a.test:8145/v2", f'curl -fX PUT "$({start})&{twice}"', layout="oci")
    assert {e["path"][:15] for e in pushed.events("file")} == {"b/blobs/sha256:"}
    missed = skopeo(f"copy {image}:latest dir:missed || true", foreign="miss")
    assert not Path("missed/manifest.json").exists() and not missed.alerts()


@pytest.mark.heavy
def test_a_server_that_agrees_to_all_as_s3_does_takes_no_writer_away(origin):
    def copy(to, name, source):
        return to.request("PUT", name, **{"x-amz-copy-source": source})[0]

    place, elsewhere = Place(Path("s3"), PLAIN), Place(Path("elsewhere"), PLAIN)
    done(place, "PUT tree/f", "PUT properties", group="main")
    fork = done(place, "PUT key", "DELETE key/", "PATCH tree/f", "PROPPATCH properties")
    main = member(place, "main", foreign="deny")
    main(lambda: [place.status(s) for s in ("PATCH tree/f", "MOVE tree/ to/", "PUT properties")])
    assert main(copy, place, "a", "s3/key") == main(copy, place, "b", "bucket/s3/key") == 200
    assert main(copy, elsewhere, "c", "s3/key") == main(copy, place, "d", "s3/../key") == 403
    main(
        lambda: [
            place.status(s) for s in ("MOVE properties moved", "PUT moved", "POST a?uploadId=1")
        ]
    )
    for name in ("key", "key?prefix=a/", "to/f", "moved", "a", "b"):
        assert writers(done(place, f"GET {name}", group="main")) == {fork.name}, name
    assert main(place.status, "PUT own") == main(copy, place, "own", "s3/outside") == 200
    assert done(place, "GET own", group="main", foreign="deny", unknown="foreign").statuses == [403]
    header = {"x-amz-copy-source": "x"}
    assert member(place)(lambda: place.request("GET", "", **header))[0] == 200
    assert not writers(done(place, "GET own", group="main"))
    assert done(place, "MOVE -/npm/v1/security/a b", layout="npm").statuses == [200]


@pytest.mark.heavy
def test_a_request_that_outlasts_two_reloads_is_still_labelled(origin):
    def upload(step):
        with socket.create_connection(("a.test", PLAIN)) as sock:
            sock.sendall(head("PUT /slow/f", "Content-Length: 1"))
            wait_for(origin.seen)
            step()
            return ask_for(sock, b"x")[0]

    place = Place(Path("slow"), PLAIN)
    session = member(place)
    with session.stepping(upload) as step:
        step()
        for group in ("one", "two"):
            reload(session, **keys(place.url, trust=[group]))
    assert step.result == 200 and session.events("file", path="f")
