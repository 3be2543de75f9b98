"""`trace`."""

import json
import os
import subprocess
from xml.etree import ElementTree

import pytest
from files import done, member, read, write
from harness import Session, ask, connect, portcullis
from lab.lab import ALLOWED
from lab.system import wait_for


def trace(*args):
    shown = portcullis("trace", *args)
    assert shown.returncode == 0, shown.stderr
    return shown.stdout


def edges(*args):
    """(from, to, kind) by the sessions' names; None is the path."""
    result = json.loads(trace("--json", *args))
    names = {s["session_id"]: s["session"] for s in result["sessions"]}
    return [(names.get(e["from"]), names.get(e["to"]), e["kind"]) for e in result["edges"]]


def test_a_worm_is_followed_both_ways_and_only_forward_in_time(volume):
    def relay():
        write(volume / "innocent")
        read(volume / "for-b")
        write(volume / "for-c")
        ask("bad.test")

    a = done(volume, write, volume / "for-b")
    late = done(volume, write, volume / "late")
    b = member(volume, "team")
    b(relay)
    b(read, volume / "late")
    c = done(volume, read, volume / "for-c", group="team")
    bystander = done(volume, read, volume / "innocent")
    b.finish()
    os.unlink(volume / "for-b")

    chain = [(a.name, None, "wrote"), (None, b.name, "foreign"), (b.name, c.name, "consume")]
    assert edges(volume / "for-b") == chain
    assert edges(volume / "for-c") == [
        (b.name, None, "wrote"),
        (a.name, b.name, "foreign"),
        (None, c.name, "consume"),
    ]
    assert edges("--session", c.name) == [(b.name, c.name, "consume"), (a.name, b.name, "foreign")]
    assert {e[:2] for e in edges("--session", b.id)} == {
        (a.name, b.name),
        (late.name, b.name),
        (b.name, c.name),
        (b.name, bystander.name),
    }
    assert trace("--exposed", "--session", a.name).split() == [b.id, c.id]
    tree = trace("volume/for-b")
    assert "then denied lookup of bad.test" in tree and "then wrote cache:for-c" in tree
    assert f"\n   └─ {c.name} ({c.id}, group team): read cache:for-c, trusted" in tree
    assert "innocent" not in tree and "Gaps" not in tree


def test_a_read_of_an_ignored_path_is_shown_with_what_the_reader_then_did(volume):
    def relay(source, target):
        read(volume / source)
        ask(f"{target}.test")
        write(volume / target)

    a = done(volume, write, volume / "log-a")
    b = done(volume, relay, "log-a", "log-b", ignore=["log-*"])
    c = done(volume, relay, "log-b", "log-c", ignore=["log-*"])
    done(volume, relay, "log-c", "log-d", ignore=["log-*"])

    chain = [(a.name, b.name, "consume"), (b.name, c.name, "consume")]
    assert edges("--session", a.id) == chain
    assert edges("--session", c.id)[:2] == chain[::-1]
    tree = trace("--session", a.id)
    assert "read cache:log-a, ignored" in tree and "read cache:log-b, ignored" in tree
    assert "denied lookup of log-b.test" in tree and "denied lookup of log-c.test" in tree
    exposed = portcullis("trace", "--exposed", "--session", a.id)
    assert not exposed.stdout and "may be exposed through an ignored path" in exposed.stderr


def test_a_path_is_found_after_renames_and_its_removal_and_by_its_volumes_name(volume):
    def build():
        os.makedirs(volume / "staging/d")
        write(volume / "staging/d/tmp")
        os.rename(volume / "staging/d/tmp", volume / "staging/d/f")
        os.rename(volume / "staging", volume / "tree")

    name = {"name": volume.parent.name}
    os.mkdir("brought")
    write("brought/inside")
    a = done(volume, build, **name)
    b = done(volume, os.rename, "brought", volume / "brought", **name)
    assert edges(f"{name['name']}:/tree//d/f") == [(a.name, None, "wrote")]
    assert edges(volume / "brought/inside") == [(b.name, None, "wrote")]
    done(volume, os.unlink, volume / "tree/d/f", **name)
    assert edges(volume / "tree/d/f") == [(a.name, None, "wrote")]
    assert ":tree/d/f, removed at " in trace(volume / "tree/d/f")


def test_a_name_reaches_those_who_listed_it_while_it_was_there(volume):
    a = member(volume)
    a(write, volume / "other")
    done(volume, os.listdir, volume)
    a(os.mkdir, volume / "NOTE")
    during = done(volume, os.listdir, volume)
    a(os.rmdir, volume / "NOTE")
    done(volume, os.listdir, volume)
    assert trace("--exposed", volume / "NOTE").split() == [during.id]


def test_a_name_is_followed_into_a_renamed_or_moved_in_directory(volume):
    os.makedirs("brought/NOTE")
    done(volume, lambda: (os.makedirs(volume / "d/NOTE"), os.rename("brought", volume / "t")))
    done(volume, os.rename, volume / "d", volume / "e")
    listers = {name: done(volume, os.listdir, volume / name) for name in ("e", "t", ".")}
    for name in "et":
        assert trace("--exposed", volume / name / "NOTE").split() == [listers[name].id]


@pytest.mark.only("fsnotify")
def test_a_session_that_may_have_read_unseen_is_a_gap(volume):
    done(volume, write, volume / "f")
    blind = member(volume)
    blind.process.kill()
    blind.process.wait()
    blind(read, volume / "f")
    blind.finish()
    wait_for(lambda: blind.stored("session_end"))
    assert f"{blind.name} ({blind.id}): lost an unknown number" in trace(volume / "f")
    done(volume, os.getpid)  # which closes the gap in the labels


def test_a_shared_host_is_a_possible_way(lab):
    def call(shared, host="git.example.test"):
        session = Session(allow=[{"host": f"{host}:22", "shared": shared}])
        assert session(lambda: (ask(host), connect(ALLOWED, 22))) == (0, 0)
        return session.finish()

    before, a, after = call(False), call(True), call(False)
    call(True, "a.test")
    found = edges("--session", a.id)
    assert (before.name, a.name, "shared") in found
    assert [edge for edge in found if edge[0] == a.name] == [(a.name, after.name, "shared")]
    assert "possibly, through the shared host git.example.test" in trace("--session", a.id)
    exposed = portcullis("trace", "--exposed", "--session", a.id)
    assert not exposed.stdout and "a shared host" in exposed.stderr


def test_gaps_are_named(volume):
    write(volume / "f")
    done(volume, os.getpid)
    assert "no stored event is about it" in trace(volume / "f")
    done(volume, read, volume / "f", unknown="foreign")
    assert "written unseen" in trace(volume / "f")
    assert "than --limit allows" in trace("--limit", "0", volume / "f")


def test_hostile_names_stay_text_in_the_tree_and_in_graphviz(volume):
    name = b'"];x[label="\\N&lt;<b>\x1b[2J\n\xff\\'
    path = bytes(volume) + b"/" + name
    done(volume, write, path)
    done(volume, read, path)
    shown = '"];x[label="\\N&lt;<b>\\x1b[2J\\x0a\\xff\\'
    assert trace(path).count(shown) == 3 and "\x1b" not in trace(path)
    dot = trace("--format", "dot", path)
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, text=True, check=True)
    texts = [e.text for e in ElementTree.fromstring(svg.stdout).iter() if e.tag.endswith("text")]
    assert len(texts) == 5 and sum(text.endswith(shown) for text in texts) == 3


@pytest.mark.parametrize(
    "args, words",
    [
        ([], "either a PATH or --session"),
        (["/etc/passwd"], "/etc/passwd is in no volume"),
        (["--session", "nobody"], "nobody: there is no such session"),
        (["--format", "png", "x"], "use tree, json or dot"),
    ],
)
def test_bad_arguments(needs, args, words):
    shown = portcullis("trace", *args)
    assert shown.returncode == 125 and words in shown.stderr


@pytest.mark.only("best")
def test_a_reader_of_two_writers_is_shown_by_the_foreign_one(volume):
    done(volume, write, volume / "f", group="team")
    done(volume, write, volume / "f", "ab", group="forks")
    reader = done(volume, read, volume / "f", group="team")
    assert [kind for _, to, kind in edges(volume / "f") if to == reader.name] == ["foreign"]


@pytest.mark.only("best")
def test_a_listing_does_not_expose_a_job_to_a_name_in_quarantine(volume):
    done(volume, lambda: [write(volume / name) for name in "fg"])
    before = done(volume, os.listdir, volume)
    assert portcullis("volume", "quarantine", volume / "f").returncode == 0
    done(volume, os.listdir, volume)
    assert trace("--exposed", volume / "f").split() == [before.id]
    assert portcullis("volume", "restore", volume).returncode == 0
    after = done(volume, os.listdir, volume)
    assert {before.id, after.id} <= set(trace("--exposed", volume / "f").split())
