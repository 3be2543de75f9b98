# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Requests in `tail`, in what `run` says, in reports and in the metrics."""

import re

import pytest
from agent import Agent, metrics, write_config
from browser import browse
from harness import portcullis, stored
from inspected import inspected
from lab.lab import ALLOWED, UNLISTED
from lab.system import wait_for
from records import Record
from reports import HOSTILE, SHOWN, markdown, pick, report, rows, save_page, summary

CURL = "curl -4 -s -o /dev/null"
RULES = {"preset": "read-only", "deny": ["* /private/**"]}


def ask(job, method, path, verdict="allow", **fields):
    fields = {"name": "a.test", "port": 443, "status": 200, "sent": 1, "received": 10, **fields}
    return job.add(
        "request", method=method, path=path, verdict=verdict, alert=verdict != "allow", **fields
    )


def hostile():
    record = Record()
    for name in HOSTILE:
        job = record.job("job")
        for path in (f"/{name}/a", f"/{name}/b"):
            ask(ask(job, name, path, name=name, query=name), "PUT", path, "deny", query=name)
    return record


def test_tail_shows_and_finds_requests_with_their_queries_masked(lab):
    secret = "made-up-value"
    command = f"{CURL} 'https://a.test/?page=2&X-Amz-Signature='$1; {CURL} -d abc a.test/x?sig=$1"
    job = inspected(f"set -- $(echo {secret[::-1]} | rev); {command}", RULES)
    chosen = ["--session", job.name, "--type", "request"]
    first, second = portcullis("tail", *chosen).stdout.splitlines()
    assert "GET a.test:443/?page=2&X-Amz-Signature=*** -> 200, 0 bytes sent, 19 received" in first
    assert second.endswith("POST a.test:80/x?sig=*** -> 403 (a.test:*: no request rule allows it)")
    for host, count in {
        "a.test": 2,
        "*.test": 2,
        ALLOWED: 2,
        "https://a.test/x": 2,
        "b.test": 0,
    }.items():
        assert len(stored(*chosen, "--host", host)) == count
    assert stored(*chosen, "--path", "a.test") == stored(*chosen, "--path", ".") == []
    shown = (
        job.stderr + job.events_file.read_text() + report("--session", job.name, "--format", "html")
    )
    assert secret not in shown


def test_run_says_which_rule_would_permit_a_request_once_and_leaves_room_for_other_denials(lab):
    steps = ["-d x 'a.test/a%20b?n=[1-3]'", "a.test/private/x", "-X PUT 'a.test/p[1-40]'", UNLISTED]
    job = inspected("; ".join(f"{CURL} {step}" for step in steps), RULES)
    lines = [re.sub(r"\[\d+\]", "", line) for line in job.stderr.splitlines()]
    assert lines[:2] == [
        "portcullis: denied request POST a.test:80/a%20b by curl: a.test:*: no request rule allows"
        ' it; permit it with "POST /a b" in the host\'s http.allow',
        "portcullis: denied request GET a.test:80/private/x by curl: deny rule a.test:*:"
        " * /private/**",
    ]
    assert "further alerts about requests are not shown" in lines[20]
    assert f"--allow {UNLISTED}:80" in lines[21] and "denied 45 (43 distinct)" in lines[22]


def test_a_rule_that_is_advised_stays_text_in_a_terminal(lab):
    job = inspected(f"{CURL} -X PUT a.test/%e2%80%ae%c2%9b%22 a.test/%1b%5b2J a.test/%ff", RULES)
    assert job.alerts() == ["no_request_rule", "ambiguous_request", "no_request_rule"]
    assert r'permit it with "PUT /\u202E\u009B\""' in job.stderr
    assert job.stderr.isascii() and job.stderr.replace("\n", "").isprintable()


@pytest.mark.rootless
def test_a_report_folds_thousands_of_requests_and_hides_no_other_denial():
    record = Record()
    job = record.job("build")
    for n in range(2000):
        ask(job, "GET", f"/npm/pkg{n}", status=404 if n < 7 else 200)
        ask(job, "PUT", f"/npm/pkg{n % 1000}", "deny", query=f"n={n}", reason="no request rule")
    ask(job, "MKCOL", "/team/orders/").deny("drop.example.com").end()
    whole = summary("--from", record.save())
    assert whole["totals"]["requests"] == 4001 and not any(whole["left_out"].values())
    assert pick(whole["requests"], "method", "verdict", "below", "count", "failed", "received") == [
        ("PUT", "deny", "/npm/", 2000, 0, 20000),
        ("MKCOL", "allow", "/team/orders/", 1, 0, 10),
        ("GET", "allow", "/npm/", 2000, 7, 20000),
    ]
    assert pick(whole["denials"], "what", "count") == [
        ("PUT a.test:443, other paths", 1990),
        *((f"PUT a.test:443/npm/pkg{n}", 2) for n in range(5)),
        ("drop.example.com A", 1),
    ]
    text = report("--from", record.save())
    assert "GET a.test:443/npm/**" in text and "MKCOL a.test:443/team/orders/\n" in text
    assert "first paths: /npm/pkg0, /npm/pkg1, /npm/pkg2\n" in text and text.count("\n") < 40


@pytest.mark.rootless
def test_hostile_requests_stay_text_in_a_terminal_and_in_markdown():
    file = hostile().save()
    for text in (report("--from", file), portcullis("tail", "--from", file).stdout):
        assert text.replace("\n", "").isprintable() and "\n#" not in text
        assert [name for name in SHOWN if f"/{name}/b" not in text] == []
    shown = markdown("--from", file)
    tags = {element.tag for element in shown.descendants()}
    assert tags == {"h2", "h3", "p", "strong", "table", "thead", "tbody", "tr", "th", "td", "code"}
    assert [len(row) for row in rows(shown.select("table")[-1])] == [9] * 2 * len(HOSTILE)


@pytest.mark.heavy
def test_hostile_requests_stay_text_in_the_page():
    save_page(hostile())
    shown = browse("report.html")
    assert shown.console == shown.select("img") == shown.select("b") == shown.select("a") == []
    assert len(shown.select("script")) == 3
    for row, name in zip(rows(shown, "#requests")[: len(SHOWN)], SHOWN, strict=True):
        assert row[-1].startswith(f"PUT a.test:443/{name}/**")


@pytest.mark.heavy
def test_the_metrics_count_requests_under_a_fixed_set_of_labels(lab):
    write_config()
    Agent()
    before = metrics()
    steps = ["a.test", "a.test/missing", "-d abc a.test", "-X PURGE a.test", "-X LOCK a.test"]
    inspected("; ".join(f"{CURL} {step}" for step in steps), {"allow": ["GET,POST /**"]})
    wait_for(lambda: metrics()['events_total{type="session_end",verdict="allow"}'])
    after = metrics()
    assert after.keys() == before.keys() and after.pop("request_received_bytes_total") > 38
    assert {name: n for name, n in after.items() if name.startswith("request") and n} == {
        'requests_total{method="GET",verdict="allow"}': 2,
        'requests_total{method="POST",verdict="allow"}': 1,
        'requests_total{method="other",verdict="deny"}': 2,
        'request_answers_total{status="2xx"}': 2,
        'request_answers_total{status="4xx"}': 1,
        "request_sent_bytes_total": 3,
    }
