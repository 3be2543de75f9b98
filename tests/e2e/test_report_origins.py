"""Where a report says that it began, and that its figures agree."""

import re

import pytest
from files import done, member, read, write
from harness import Session, ask, portcullis
from records import Record, worm
from reports import markdown, pick, report, rows, summary


def origins(record, *args):
    found = summary("--from", record.save(), *args)["origins"]
    return pick(found, "session", "file", "reached", "tainted")


@pytest.mark.only("best")
def test_a_real_worm_is_followed_back_from_its_last_job(volume):
    first = done(volume, write, volume / "0", group="forks")
    for n in range(3):
        job = member(volume, "team", foreign="taint")
        job(read, volume / f"{n}")
        job(write, volume / f"{n + 1}")
        job(ask, "bad.test")
        job.finish()
    result = summary("--session", job.name)
    assert pick(result["origins"], "session_id", "file") == [(first.id, "cache:0")]
    assert result["sessions"][0]["started"] == job.events("session_start")[0]["time"]


@pytest.mark.rootless
def test_text_and_markdown_name_the_origin_at_the_top():
    path = worm().save()
    sentence = (
        r"It began in pr-4182 \(\w{16}\), which wrote cache:npm/postinstall.js. "
        r"That reached 5 sessions, and tainted 4\."
    )
    assert re.fullmatch(sentence, report("--from", path).splitlines()[1])
    assert re.fullmatch(sentence, markdown("--from", path).texts("p")[0])


@pytest.mark.rootless
def test_harmless_reads_before_a_taint_are_not_blamed():
    record = Record()
    cache = record.job("cache").write("index")
    pull = record.job("pull", 1).take("index", cache).write("worm")
    record.job("build", 2).take("index", cache).take("worm", pull, taint=True)
    assert origins(record) == [("pull", "cache:worm", 1, 1), ("cache", "cache:index", 1, 0)]


@pytest.mark.rootless
def test_an_exchange_without_taints_began_with_its_first_writer():
    record = Record()
    a = record.job("a").write("ask")
    b = record.job("b", 1).take("ask", a).write("answer")
    record.job("c", 2).take("answer", b)
    a.take("answer", b, after=3)
    assert origins(record) == [("a", "cache:ask", 2, 0)]


@pytest.mark.rootless
def test_a_taint_without_a_writer_began_in_its_own_session():
    record = Record()
    for n in range(5):
        job = record.job(f"job-{n}", n).take("x", None, taint=True).write("y")
    record.job("reader", 9).take("y", job, taint=True)
    lines = report("--from", record.save()).splitlines()
    assert re.match(r"It began in job-4 \S+ tainted by: read cache:x. It wrote cache:y. ", lines[1])
    assert re.fullmatch(r"It also began in job-0 \S+ tainted by: read cache:x", lines[2])
    assert lines[4] == "Those are the first 3 of 5 origins; JSON has them all."


@pytest.mark.rootless
def test_trusted_and_denied_reads_have_no_origin():
    record = Record()
    a = record.job("a").write("x")
    record.job("b", 1).take("x", a, "consume")
    record.job("c", 2).take("x", a)
    record.events[-1].update(verdict="deny", alert=True)
    assert origins(record) == [] and "began" not in report("--from", record.save())


@pytest.mark.rootless
def test_the_alerts_add_up_and_hosts_have_their_programs():
    record = Record()
    job = record.job("a").take("x", None, taint=True).deny("soon.test").deny("late.test", 99)
    job.call("a.test").add("connect", name="a.test", port=443, comm="curl")
    assert "Of the 3 alerts, 1 is under Denials instead." in report("--from", record.save())
    hosts = [row for row in rows(markdown("--from", record.save())) if row[0] == "a.test:443"]
    assert [row[-1] for row in hosts] == ["node, curl"]


def test_a_session_that_was_only_cut_off_is_no_origin():
    session = Session()
    assert portcullis("isolate", session.name).returncode == 0
    session(ask, "bad.test")
    result = summary("--session", session.finish().id)
    assert result["origins"] == [] and result["totals"]["tainted"] == 0
