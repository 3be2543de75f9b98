"""`report`."""

import gzip
import re
from pathlib import Path

import pytest
from browser import browse
from files import done, member, read, write
from harness import Session, ask, connect, portcullis, run, stored, talk, tcp
from lab.lab import ALLOWED, UNLISTED
from lab.system import wait_for
from records import Record, busy, worm
from reports import HOSTILE, SHOWN, markdown, pick, report, rows, save_page, summary
from stores import opened, to_format_3

heavy = pytest.mark.heavy

# Each with how it should read.


def page(fragment=""):
    shown = browse("report.html", fragment)
    assert shown.console == []
    return shown


def hostile():
    """Each name in every field that a report shows."""
    record = Record()
    for name in HOSTILE:
        writer = record.job(name, group=name, node=name, command=[name]).write(name).end()
        reader = record.job(name, 1).take(name, writer, taint=True).call(name)
        reader.deny(name, comm=name, reason=name).add("lost", alert=True, count=1, reason=name)
        reader.add("secret", alert=True, finding=name, path=name).end()
    return record


def test_a_session_is_summed_up_as_its_own_totals_have_it():
    def work():
        with tcp(ALLOWED, 22) as sock:
            assert talk(sock, b"12345") == b"12345"
        for _ in range(3):
            connect(UNLISTED, 22)
        ask("bad.test")

    session = Session("--group", "team", allow=[f"{ALLOWED}:22"])
    session(work)
    running = report("--session", session.name)
    assert "not ended" in running and "stops before the end of 1 session" in running
    totals = session.events("session_end")[0]["totals"]

    result = summary("--session", session.name)
    copy = summary("--from", session.events_file, "--session", session.id)
    assert {**copy, "sessions": None} == {**result, "sessions": None}
    assert result["complete"] and result["totals"]["events"] == len(session.events())
    for key in "denied", "alerts", "connections":
        assert result["totals"][key] == totals[key]
    assert pick(result["sessions"], "session_id", "group", "exit_status") == [
        (session.id, "team", 0)
    ]
    assert pick(result["denials"], "count", "what") == [(3, f"{UNLISTED}:22"), (1, "bad.test A")]
    assert pick(result["hosts"], "host", "connections", "sent", "received") == [
        (f"{ALLOWED}:22", 1, 5, 5)
    ]

    text = report("--session", session.name)
    assert text.startswith("4 alerts, 4 denials.\n") and "The record is complete." in text
    denial = rf"3 +{session.name} +deny +\S+ +connect +{UNLISTED}:22\n +reason: no rule allows it"
    assert re.search(denial, text)
    table = rows(markdown("--session", session.name))
    assert [f"{ALLOWED}:22", "1", "5 B", "5 B"] in [row[:4] for row in table]


@pytest.mark.only("best")
def test_a_taint_is_told_with_its_cause_and_its_writer(volume):
    path = bytes(volume) + b"/\x1b[2J\xff|"
    writer = done(volume, write, path)
    reader = member(volume, "team", foreign="taint")
    reader(read, path)
    reader(ask, "bad.test")
    reader.finish()
    cause = rf"read cache:\x1b[2J\xff|, written by {writer.name}"

    result = summary("--session", reader.name)
    assert pick(result["takings"], "writer_id", "session_id", "kind", "files") == [
        (writer.id, reader.id, "foreign", [r"cache:\x1b[2J\xff|"])
    ]
    assert "after_foreign" in [alert["finding"] for alert in result["alerts"]]
    text = report("--session", reader.name)
    assert "exit 0, tainted" in text and "tainted by: read cache:" in text and cause in text


@pytest.mark.rootless
def test_a_worm_across_two_nodes_in_a_bundle():
    Path("bundle.gz").write_bytes(gzip.compress(worm().lines().encode()))
    result = summary("--from", "bundle.gz")
    assert [bool(s["tainted"]) for s in result["sessions"]] == [True] * 4 + [False] * 4
    assert pick(result["takings"], "writer", "session", "kind", "inferred") == [
        ("pr-4182", "build-web-902", "foreign", False),
        ("pr-4182", "lint-903", "foreign", True),
        ("build-web-902", "e2e-904", "foreign", False),
        ("build-web-902", "package-905", "foreign", False),
        ("package-905", "publish-906", "foreign", False),
        ("warm-cache", "docs-771", "consume", False),
    ]
    assert re.search(r"pr-4182 +lint-903 +foreign, inferred", report("--from", "bundle.gz"))


@pytest.mark.rootless
def test_a_span_keeps_a_taint_from_before_it():
    record = Record()
    job = record.job("a").take("x", None, taint=True).deny("early.test")
    job.deny("within.test", 120).deny("late.test", 120).end(3)
    span = ["--since", "2026-01-05T02:11:00Z", "--until", "2026-01-05T02:13:00Z"]
    result = summary("--from", record.save(), *span)
    assert pick(result["denials"], "what") == [("within.test A",)]
    assert pick(result["sessions"], "tainted", "exit_status") == [("read cache:x", 3)]
    assert report("--from", record.save(), "--since", "2027-01-01").startswith("No events.")


@pytest.mark.rootless
def test_what_audit_mode_let_pass_is_told_apart():
    record = Record()
    job = record.job("a").add("taint", alert=True, audit=True, cause="read cache:x")
    job.add("connect", verdict="audit", alert=True, name="bad.test", port=443, proxy="p.test:3128")
    job.add("connect", verdict="deny", reason_code="no_listener", addr="127.0.0.1", port=1)
    job.add("connect", inbound=True, addr=UNLISTED, port=40000).end()
    text = report("--from", record.save())
    assert text.startswith("2 alerts, 1 would-be denial.\n") and "taint, audit" in text
    assert pick(summary("--from", record.save())["hosts"], "host") == [("bad.test:443",)]


@pytest.mark.rootless
def test_every_kind_of_gap_is_told():
    record = Record()
    lossy = record.job("lossy")
    lossy.seq += 7
    lossy.add("lost", alert=True, count=7, reason="full").add("lost", alert=True, reason="skipped")
    sparse = record.job("sparse")
    sparse.seq += 2
    sparse.end()
    Path("cut.jsonl").write_text(record.lines() + '{"v":1,"ti')
    result = summary("--from", "cut.jsonl")
    assert pick(result["gaps"], "session", "events", "reason") == [
        (None, None, "cut.jsonl is cut off or damaged after 5 events; those are used"),
        ("lossy", 7, "lost: full"),
        ("lossy", None, "lost: skipped"),
        ("sparse", 2, "not in the files that were read"),
    ]
    for format in "text", "markdown":
        assert "incomplete: it has 4 gaps" in report("--from", "cut.jsonl", "--format", format)


@heavy
def test_expired_events_are_a_gap_but_not_in_a_later_span(own_instance):
    old = run(["true"])
    to_format_3(own_instance)
    with opened(own_instance) as store:
        store.execute("UPDATE events SET time = time - ? WHERE seq <= 2", [400 * 86400 * 10**9])

    def expired():
        run(["true"])
        return len(stored("--session", old.name)) < len(old.events())

    wait_for(expired)
    gaps = summary("--session", old.name)["gaps"]
    assert pick(gaps, "session", "events", "reason") == [(old.name, 2, "expired")]
    assert "have expired" in report() and summary("--since", "1h")["complete"]


@pytest.mark.rootless
def test_floods_are_cut_and_hide_no_other_session():
    record = Record()
    flood = record.job("flood")
    for n in range(600):
        flood.deny(f"{n}.{'é' * 500}.test").call(f"{n}.test", sent=2**62)
    for n in range(5100):
        record.job(f"quiet-{n}", 10)
    record.job("last", 20).take("x", None, taint=True).deny("real.test").call("real.test")
    result = summary("--from", record.save())
    assert result["totals"]["denied"] == 601 and result["totals"]["sent"] == 2**63 - 1
    assert [result["left_out"][key] for key in ("denials", "hosts", "sessions")] == [100, 200, 102]
    assert len(result["sessions"]) == 5000 and result["sessions"][0]["session"] == "last"
    assert ("real.test A",) in pick(result["denials"], "what")
    assert ("real.test:443",) in pick(result["hosts"], "host")
    text = report("--from", record.save())
    assert "more than 5,000 sessions" in text and "The first 20 of 501 rows" in text
    assert "leaves out 100 events" in text and "not every session was checked" in text
    assert f"0.{'é' * 99}...{'é' * 96}.test A" in text and len(text) < 20000


@heavy
def test_fields_of_the_wrong_type_are_borne():
    record = worm()
    keys = {key for event in record.events for key in event} | {"count", "inbound", "path_hex"}
    keys -= {"v", "time", "session_id", "seq", "type", "verdict", "alert"}
    odd = Record()
    for value in None, -1, 1.5, True, "", "\0", [[]], {"": {}}:
        job = odd.job("odd")
        for kind in sorted({event["type"] for event in record.events}):
            job.add(kind, alert=True, **dict.fromkeys(keys, value))
    assert summary("--from", odd.save())["totals"]["events"] == len(odd.events)
    assert report("--from", odd.save()) and rows(markdown("--from", odd.save()))
    save_page(odd)
    assert page().texts("#matches")[0].startswith(f"{len(odd.events)} events")


@pytest.mark.rootless
@pytest.mark.parametrize(
    "words, message",
    [
        (["--format", "pdf"], "use text, markdown, html or json"),
        (["--format", "html", "--json"], "give one"),
        (["--since", "soon"], "--since: 'soon' is not a time"),
        (["--since", "1h", "--until", "2h"], "later than --until"),
        (["--session", "nobody"], "no such session"),
        (["--from", "absent"], "cannot open absent"),
    ],
)
def test_mistakes_are_named(words, message):
    record = Record()
    record.job("a")
    refused = portcullis("report", "--from", record.save(), *words)
    assert (refused.returncode, refused.stdout) == (125, "") and message in refused.stderr


@pytest.mark.rootless
def test_hostile_names_stay_text_in_a_terminal():
    text = report("--from", hostile().save())
    assert text.replace("\n", "").isprintable() and "\n#" not in text
    assert [name for name in SHOWN if text.count(name) < 15] == []


@pytest.mark.rootless
def test_hostile_names_stay_text_in_markdown():
    shown = markdown("--from", hostile().save())
    tags = {element.tag for element in shown.descendants()}
    assert tags == {"h2", "h3", "p", "strong", "table", "thead", "tbody", "tr", "th", "td", "code"}
    assert len(shown.select("h3")) == len(shown.select("table")) == 6
    spelled = [name.replace("`", r"\x60").replace("\\|", r"\\x7c") for name in SHOWN]
    assert [row[1] for row in rows(shown.select("table")[1])] == spelled * 2
    # Forges look for mentions and the like in all that is not code.
    for cell in shown.select("td"):
        assert re.fullmatch(r"[\w ,.:-]*", "".join(c for c in cell.children if isinstance(c, str)))


@heavy
def test_hostile_names_stay_text_in_the_page():
    save_page(hostile())
    shown = page("q=<img+src")
    assert shown.select("img") == shown.select("b") == shown.select("a") == []
    assert len(shown.select("script")) == 3 and shown.texts("title")[0].startswith("portcullis: ")
    names = {name for element in shown.descendants() for name in element.attributes}
    assert not [name for name in names if name.startswith("on") or name in ("src", "href")]
    assert [row[0] for row in rows(shown, "#hosts")] == [
        f"[{name}]:443" if ":" in name else f"{name}:443" for name in SHOWN
    ]
    assert [row[1:3] for row in rows(shown, "#takings")] == [[name, name] for name in SHOWN]
    assert shown.texts("#graph .node.file title") == [f"cache:{name}" for name in SHOWN]
    assert {row[1] for row in rows(shown, "#events")} == {SHOWN[1]}


@heavy
def test_the_page_refuses_what_it_did_not_come_with():
    save_page(worm())
    planted = "<script>document.title = 'ran'</script><img src='record.jsonl'></body>"
    Path("report.html").write_text(Path("report.html").read_text().replace("</body>", planted))
    shown = browse("report.html")
    assert shown.texts("title")[0].startswith("portcullis: 4 tainted")
    assert sum("Content Security Policy" in line for line in shown.console) == 2


@heavy
def test_the_page_draws_a_worm_from_left_to_right():
    save_page(worm())
    shown = page()
    assert shown.texts("#figures strong") == ["4", "11", "7", "5", "2", "Complete"]
    assert len(shown.select("#timeline .lane")) == 8
    assert len(shown.select("#timeline .mark.denial")) == 7
    assert len(shown.select("#timeline .mark.alert")) == 4
    assert len(shown.select("#graph .node.tainted")) == 4
    assert len(shown.select("#graph .edge.inferred")) == 1
    places = {
        node.texts("text")[0]: float(re.search(r"[\d.]+", node.attributes["transform"])[0])
        for node in shown.select("#graph .node")
    }
    chain = "pr-4182 postinstall.js build-web-902 bundle.js package-905 app.tgz publish-906".split()
    assert all(places[left] < places[right] for left, right in zip(chain, chain[1:]))

    (publish,) = summary("--from", "record.jsonl", "--session", "publish-906")["sessions"]
    focused = page(f"session={publish['session_id']}&only=denials")
    assert {node.texts("text")[0] for node in focused.select("#graph .node")} == set(chain)
    assert [row[1:4] for row in rows(focused, "#events")] == [["publish-906", "dns", "deny"]] * 3


@heavy
def test_the_page_draws_an_exchange_a_crowd_and_nothing_at_all():
    record = Record()
    a, b = record.job("a").write("ask"), record.job("b", 1)
    a.take("answer", b.take("ask", a).write("answer"), after=2)
    for n in range(50):
        record.job(f"reader-{n}", 5).take("ask", a)
    save_page(record)
    shown = page("from=1e99&to=x&page=-1")
    boxes = {node.texts("text")[0] for node in shown.select("#graph .node")}
    assert boxes == {"a", "ask", "b", "answer", "reader-0", "reader-1", "48 more"}
    save_page(Record())
    assert page().texts("h1") == ["No events"]


@heavy
def test_the_page_stays_small_with_100000_events():
    save_page(busy(100_000))
    shown = page("page=2000")
    assert shown.texts("#matches") == ["100,000 events, page 2,000 of 2,000"]
    assert len(rows(shown, "#events")) == 50 and len(list(shown.descendants())) < 4000
    assert len(shown.select("#timeline .label.tainted")) == 10
    assert len(shown.select("#graph .session.tainted")) == 10
    assert shown.texts("#graph .note")[0].startswith("Not drawn: ")
    found = rows(page("q=DROP-249+tainted.allow"), "#events")
    assert [row[1:4] for row in found] == [["job-249", "dns", "deny"]]


@heavy
def test_a_page_of_too_many_events_keeps_the_newest_and_the_alerts():
    record = Record()
    job = record.job("long").deny("first.test")
    for _ in range(200_010):
        job.add("exec")
    save_page(record)
    shown = page()
    assert "leave out 11 older events" in shown.texts("#events .note")[0]
    assert rows(shown, "#events")[0][5].startswith("first.test A")
