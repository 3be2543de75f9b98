# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The stores, volumes and bundles that releases made open whole. released/record.py made them."""

import contextlib
import gzip
import json
import sqlite3
from pathlib import Path

import pytest
from files import done, read, write
from harness import Session, connect, stored
from lab.lab import ALLOWED
from lab.system import sh, unmount
from released import RELEASES
from released.record import ANSWERS, TOP, VOLUME


def each_with(name):
    having = [release for release in RELEASES if (release / name).exists()]
    return pytest.mark.parametrize("release", having, ids=lambda release: release.name)


def unpack(packed, directory):
    directory.mkdir(exist_ok=True)
    (directory / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    return directory / packed.stem


def format_of(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def cut_to(released, today):
    """Today's value without the fields that were added since the release."""
    if isinstance(released, dict) and isinstance(today, dict):
        return {key: cut_to(released[key], today[key]) for key in released if key in today}
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        return list(map(cut_to, released, today))
    return today


def assert_same_answer(release, name, but=None):
    outputs = (release / name).read_text(), sh("portcullis", *ANSWERS[name])
    released, today = ([json.loads(line) for line in text.splitlines()] for text in outputs)
    if but:
        del released[0][but]
    assert released and cut_to(released, today) == released


@pytest.fixture
def store(release, own_instance):
    for packed in release.glob("events.db*.gz"):
        unpack(packed, own_instance)
    return own_instance / "events.db"


@pytest.fixture
def cache(release, store, backend):
    """The release's volume, in the place where it was."""
    sh("mount", "-o", "loop,X-mount.mkdir", unpack(release / "volume.ext4.gz", Path()), TOP)
    yield VOLUME
    unmount(TOP)


@pytest.mark.rootless
def test_there_is_a_store_of_every_released_format():
    formats = {format_of(unpack(r / "events.db.gz", Path(r.name))) for r in RELEASES}
    assert formats == set(range(1, max(3, *formats) + 1))


@each_with("events.db.gz")
def test_a_store_keeps_each_event_unchanged_and_takes_new_sessions(release, store):
    events = (release / "tail.jsonl").read_text()
    assert sh("portcullis", "tail", "--json") == events
    assert_same_answer(release, "ps.json")

    session = Session()
    sh("portcullis", "reload", session.id, "--allow", ALLOWED)
    assert session(connect, ALLOWED, 22) == 0
    session.finish()
    assert stored() == [*map(json.loads, events.splitlines()), *session.events()]
    last = json.loads(sh("portcullis", "ps", "--all", "--json"))[-1]
    assert (last["session"], last["kind"]) == (session.name, "run")


@each_with("events.db.gz")
def test_old_events_are_found_by_host_and_by_path(release, store):
    events = list(map(json.loads, (release / "tail.jsonl").read_text().splitlines()))
    for flags, key, value in [
        (["--host", "bad.test"], "name", "bad.test"),
        (["--path", VOLUME / "package"], "path", "package"),
    ]:
        assert stored(*flags) == [event for event in events if event.get(key) == value] != []


@each_with("store.json")
def test_a_store_keeps_its_settings_and_who_took_what(release, store):
    assert_same_answer(release, "store.json", but="size")
    assert_same_answer(release, "trace.json")


@each_with("volume.ext4.gz")
@pytest.mark.only("best")
def test_labels_distrust_and_the_quarantine_still_hold(release, cache):
    assert_same_answer(release, "volume.json")
    assert_same_answer(release, "quarantined.json")
    sh("portcullis", "volume", "restore", cache)
    done(cache, write, cache / "new", group="builds")
    names = ["package", "tree/leaf", "built", "doubted", "planted", "new"]
    reader = done(cache, lambda: [read(cache / name) for name in names], group="builds")
    assert {e["path"]: (e["writer"], e["reason_code"]) for e in reader.events("foreign")} == {
        "package": ("writer", "untrusted"),
        "tree/leaf": ("writer", "untrusted"),
        "doubted": ("suspect", "distrusted"),
        "planted": ("suspect", "distrusted"),
    }


@each_with("bundle.jsonl.gz")
@pytest.mark.rootless
def test_a_bundle_keeps_each_event_unchanged(release):
    source, events = ["--from", release / "bundle.jsonl.gz"], (release / "tail.jsonl").read_text()
    assert sh("portcullis", "tail", "--json", *source) == events
    summary = json.loads(sh("portcullis", "report", "--json", *source))
    assert summary["complete"] and summary["totals"]["events"] == len(events.splitlines())
    traced = json.loads(sh("portcullis", *ANSWERS["trace.json"], *source))["edges"]
    edges = json.loads((release / "trace.json").read_text())["edges"]
    assert cut_to(edges, traced) == edges != []
