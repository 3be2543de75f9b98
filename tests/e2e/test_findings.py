"""The alerts that take more than one event to see."""

import os

from files import done, member, read, write
from harness import ask, connect
from lab.lab import UNLISTED


def findings(session):
    return [(e["type"], e["finding"]) for e in session.events(alert=True) if "finding" in e]


def test_an_exchange_is_an_alert_once_and_only_in_that_order(volume):
    a, b = member(volume, "release"), member(volume, trust=["release"])
    b(write, volume / "unasked")
    a(write, volume / "question")
    b(read, volume / "question")
    a(read, volume / "unasked")
    assert not any(e["alert"] for e in a.stored("foreign"))
    for answer in ("answer", "again"):
        b(write, volume / answer)
        a(read, volume / answer)
    assert findings(a) == [("foreign", "exchange")] and not b.alerts()
    assert f"read cache:answer, written by {b.name}: an exchange" in a.stderr


def test_work_that_passes_both_ways_within_a_group_is_no_alert(volume):
    a, b = member(volume, "ci"), member(volume, "ci")
    a(write, volume / "1")
    b(lambda: (read(volume / "1"), write(volume / "2")))
    a(read, volume / "2")
    assert a.events("consume") and not a.alerts() + b.alerts()


def test_a_denial_soon_after_a_foreign_read_names_it_and_offers_no_rule(volume):
    a = done(volume, write, volume / "note")
    b = member(volume)
    b(lambda: (connect(UNLISTED, 22), read(volume / "note"), ask("bad.test")))
    assert findings(b) == [("dns", "after_foreign")]
    cause = b.events("dns")[0]["after_foreign"]
    assert (cause["path"], cause["writer_id"]) == ("note", a.id)
    assert f"this came soon after: read cache:note, written by {a.name}\n" in b.stderr
    assert "--allow bad.test" not in b.stderr


def test_a_name_that_is_not_expected_is_an_alert(volume):
    def work():
        os.makedirs(volume / "objects/ab")
        write(volume / "objects/ab/tmp.o")
        os.mkdir(volume / "objects/NOTE TO ALL")
        write(volume / "objects/cd")
        os.rename(volume / "objects/ab/tmp.o", volume / "objects/ab/note")
        os.symlink("x", volume / "link")

    b = done(volume, work, expect=["objects/??/*.o"])
    paths = ["objects/NOTE TO ALL", "objects/cd", "objects/ab/note", "link"]
    assert [e["path"] for e in b.events(alert=True, finding="unexpected_name")] == paths
    assert len(b.alerts()) == 4 and "mkdir cache:objects/NOTE TO ALL: no pattern" in b.stderr
