"""What the commands make of a `foreign` event whose action is `miss`. The events are made up."""

import json
import os
from pathlib import Path

import pytest
from files import done, member, write
from harness import portcullis
from records import Record
from reports import pick, report, summary
from stores import add_event, opened, signed

FOREIGN = 7


def attempt(audit):
    record = Record()
    planter = record.job("planter").write("note").end()
    reader = record.job("reader", 1, group="main")
    reader.take("note", planter, action="miss", **({"audit": True} if audit else {}))
    reader.call("a.test").write("result").end()
    record.job("next", 2).take("result", reader, "consume").end()
    return record, ["--from", record.save()]


@pytest.mark.rootless
def test_a_miss_exposes_nobody_and_is_no_alert():
    _, source = attempt(audit=False)
    for start in ["--session", "planter"], ["cache:note"]:
        assert portcullis("trace", "--exposed", *start, *source).stdout == ""
    tree = portcullis("trace", "cache:note", *source).stdout
    assert ": missed read cache:note" in tree and "next" not in tree and "then called" not in tree
    result = summary(*source)
    assert pick([result["totals"]], "missed", "foreign", "alerts", "denied") == [(1, 0, 0, 0)]
    assert result["origins"] == [] and summary("--session", "planter", *source)["reach"] is None
    text = report(*source)
    assert text.startswith("No alerts and no denials.") and "1 miss kept foreign work out" in text
    assert "foreign, missed" in text
    assert "REVIEW" not in portcullis("policy", "learn", "--session", "reader", *source).stdout


@pytest.mark.rootless
def test_in_audit_mode_the_read_took_place():
    _, source = attempt(audit=True)
    assert (
        len(portcullis("trace", "--exposed", "--session", "planter", *source).stdout.split()) == 2
    )
    assert pick([summary(*source)["totals"]], "missed", "foreign") == [(0, 1)]
    assert "REVIEW" in portcullis("policy", "learn", "--session", "reader", *source).stdout


def store_miss(reader, path, writer, **more):
    """As the collector would store it."""
    fields = {"op": "read", "volume": "cache", "path": path, "action": "miss", **more}
    fields["writer_id"] = writer and writer.id
    with opened(Path(os.environ["PORTCULLIS_STATE_DIR"])) as store:
        add_event(store, signed(reader.id), "foreign", FOREIGN, fields)


@pytest.mark.only("best")
def test_missed_chooses_the_entries_whose_writer_is_still_to_blame(volume):
    def paths(*args):
        shown = portcullis("volume", *args, "--missed", "--json", volume)
        assert shown.returncode == 0, shown.stderr
        return sorted(json.loads(line)["path"] for line in shown.stdout.splitlines())

    names = ["missed", "audited", "replaced", "unread"]
    planter = done(volume, lambda: [write(volume / name) for name in names])
    assert paths("quarantine") == []
    write(volume / "outside")
    reader = member(volume)
    for name, writer in ("missed", planter), ("replaced", planter), ("outside", None):
        store_miss(reader, name, writer)
    store_miss(reader, "audited", planter, audit=True)
    assert ", misses 3" in reader.finish().stderr
    done(volume, lambda: (os.unlink(volume / "replaced"), write(volume / "replaced")))

    assert paths("ls") == paths("quarantine") == ["missed", "outside"]
    assert paths("ls") == [] and not (volume / "missed").exists()
    assert paths("restore") == ["missed", "outside"]
