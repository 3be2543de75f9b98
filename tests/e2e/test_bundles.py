"""`export`, and reading events with --from."""

import gzip
import json
import os
from pathlib import Path

import pytest
from files import done, read, write
from harness import portcullis, run, stored
from lab.system import mounted


def lines(*flags):
    shown = portcullis("tail", "--json", *flags)
    assert shown.returncode == 0, shown.stderr
    return [json.loads(line) for line in shown.stdout.splitlines()], shown.stderr


@pytest.fixture
def job():
    made = run(
        [
            "sh",
            "-c",
            "for i in $(seq 30); do /bin/echo $i \udcff; done >/dev/null; curl -s bad.test",
        ]
    )
    assert portcullis("export", "--session", made.name, "--output", "job.gz").returncode == 0
    return made


def test_a_bundle_holds_what_tail_prints_and_reads_back_the_same(job):
    printed = portcullis("tail", "--json", "--session", job.name).stdout
    assert gzip.decompress(read("job.gz")).decode() == printed
    both = ["--from", "job.gz", "--from", job.events_file]
    assert portcullis("tail", "--json", *both).stdout == printed
    assert lines(*both, "--host", "bad.test")[0] == stored("--session", job.name, "--type", "dns")


@pytest.mark.parametrize("name", ["job.gz", "plain"])
def test_a_cut_off_file_gives_what_it_has_and_says_so(job, name):
    write("plain", data=gzip.decompress(read("job.gz")))
    os.truncate(name, os.path.getsize(name) * 2 // 3)
    events, warning = lines("--from", name)
    assert 0 < len(events) < len(job.all) and events == stored("--session", job.name)[: len(events)]
    assert f"{name} is cut off or damaged after {len(events)} events" in warning
    assert "is cut off" in portcullis("trace", "--from", name, "--session", job.name).stdout


def test_nothing_in_a_file_is_dropped_without_a_word(job):
    events = stored("--session", job.name)
    first, *middle, last = gzip.decompress(read("job.gz")).splitlines(keepends=True)
    middle, pack, holes = b"".join(middle), gzip.compress, b"\0" * 5000
    other = json.dumps({**events[-1], "exit_status": 99}).encode() + b"\n"
    for parts, words in [
        ([pack(first), middle, last], ""),
        ([first, pack(middle), pack(b""), last, pack(last)], ""),
        ([first, holes, middle, last], "mixed:2: NUL bytes"),
        ([pack(first + middle[:-1] + holes + last)], "NUL bytes"),
        ([pack(first), holes, pack(middle), holes, last], "NUL bytes"),
        ([pack(first + middle + last), b"junk\n"], "this is not a line of JSON"),
        ([pack(first + middle + last), b"\x1f"], "cut off or damaged"),
        ([first, b"x" * (3 << 20), b"\n", middle, last], "longer than 1 MiB; lines left out: 1"),
        ([first, middle, last, other], "another event has the same 'session_id' and 'seq'"),
        ([first, middle, last, b'{"seq":9999,' + last[1:]], "has a key twice"),
    ]:
        write("mixed", data=b"".join(parts))
        found, warning = lines("--from", "mixed")
        assert found == events and words in warning and bool(words) == bool(warning), warning
    assert lines("--from", "job.gz", "--from", job.events_file) == (events, "")


@pytest.mark.heavy
def test_lines_that_are_no_events_are_named_and_hostile_ones_stay_text(job):
    evil = "\x1b[2J'\"\n--"
    good = {**job.all[0], "session": evil, "node": evil, "group": evil}
    answer = {**job.events("dns")[0], "answers": [evil, 1], "name": evil, "qtype": evil}
    bad = [{**good, "type": evil}, {**good, "v": 2}, {**good, "time": 5}, []]
    Path("mixed").write_text(
        "\ufeff" + "\r\n".join(map(json.dumps, [good, *bad, answer])) + "\r\n\r\n"
    )
    shown = portcullis("tail", "--from", "mixed")
    assert len(shown.stdout.splitlines()) == 2 and "\x1b" not in shown.stdout
    assert "mixed:2: this event has no usable 'type'; lines left out: 4" in shown.stderr
    tree = portcullis("trace", "--from", "mixed", "--session", good["session_id"]).stdout
    assert "\x1b" not in tree and "of its events have expired, or are not in these files" in tree
    for path, words in [
        ("/etc/passwd", "/etc/passwd:1: this is not a line of JSON"),
        ("no", "cannot open no"),
    ]:
        refused = portcullis("tail", "--from", path)
        assert refused.returncode == 125 and words in refused.stderr


@pytest.mark.heavy
def test_export_replaces_a_link_and_leaves_nothing_when_it_fails(job):
    write("precious")
    os.symlink("precious", "out.gz")
    assert portcullis("export", "-o", "out.gz", "-n", "1").returncode == 0
    assert read("precious") == b"x" and len(lines("--from", "out.gz")[0]) == 1
    with mounted("x", "small", "tmpfs", options="size=4k"):
        write("small/filler")
        failed = portcullis("export", "-o", "small/out.gz")
        assert failed.returncode == 125 and "No space" in failed.stderr
        assert os.listdir("small") == ["filler"]


@pytest.mark.only("best")
def test_trace_follows_a_named_volume_across_nodes(volume, own_instance):
    """Two directories of one name stand for a network filesystem on two nodes."""
    os.mkdir("there")
    there = Path("there").resolve()
    done(volume, write, volume / "replaced")
    a = done(
        volume,
        lambda: [write(volume / n) for n in ("note", "tmp")]
        and os.rename(volume / "tmp", volume / "replaced"),
    )
    for name in ("note", "replaced", "later"):
        write(there / name)

    def relay():
        os.listdir(there), read(there / "note"), read(there / "replaced"), read(there / "later")
        write(there / "copy")

    b = done(there, relay, unknown="foreign")
    c = done(there, read, there / "copy")
    late = done(volume, write, volume / "later")
    events = stored()
    for node, sessions in [("one", [b, c]), ("two", [a, late])]:
        ids = {s.id for s in sessions}
        chosen = [json.dumps({**e, "node": node}) for e in events if e["session_id"] in ids]
        Path(node).write_text("\n".join(chosen) + "\n")

    files = ["--from", "one", "--from", "two"]
    result = json.loads(portcullis("trace", "--json", *files, "cache:note").stdout)
    found = [(e["from"], e["to"], e.get("inferred")) for e in result["edges"]]
    assert found == [(a.id, None, None), (None, b.id, True), (b.id, c.id, None)]
    assert portcullis("trace", "--exposed", *files, "--session", a.id).stdout.split() == [
        b.id,
        c.id,
    ]
    assert not portcullis("trace", "--exposed", *files, "--session", late.id).stdout
    assert ", inferred" in portcullis("trace", *files, "--session", c.id).stdout
