"""The report's page in use: by keyboard, on a phone and on paper."""

import itertools

import pytest
from browser import new_tab
from lab.system import wait_for
from records import Record, worm
from reports import save_page, summary

pytestmark = pytest.mark.heavy

PHONE, A4 = 390, 703  # within the page's margins
BOX = "e.getBoundingClientRect().toJSON()"


@pytest.fixture
def tab():
    save_page(worm())
    with new_tab() as opened:
        yield opened


def chain(jobs, readers=0):
    """Each job taints the next. The first one's file has so many more readers."""
    record = Record()
    first = last = record.job("job-0").write("0")
    for n in range(1, jobs):
        job = record.job(f"job-{n}", n, command=["sh", "-c", "make all; " * 20])
        last = job.take(f"{n - 1}", last, taint=True).write(f"{n}")
    for n in range(readers):
        record.job(f"reader-{n}", jobs + n).take("0", first, taint=True)
    return record


def matches(tab):
    return int(tab.texts("#matches")[0].split()[0].replace(",", ""))


def search(tab, text):
    tab.each("input", "(e.focus(), e.select())")
    tab.call("Input.insertText", text=text)
    wait_for(lambda: tab.value("new URLSearchParams(location.hash.slice(1)).get('q')") == text)
    tab.settle()
    return matches(tab)


def beyond(tab, selector, width):
    """The texts of those elements that do not lie within the width."""
    boxes = tab.each(selector, f"[e.textContent, {BOX}]")
    assert boxes
    return [text for text, box in boxes if box["left"] < 0 or box["right"] > width]


def test_the_origin_is_named_and_marked_and_writers_are_links(tab):
    tab.open("report.html")
    assert "pr-4182" in tab.texts("h1")[0] and tab.texts("#top .origin button") == ["pr-4182"]
    assert tab.texts("#graph .node.origin text") == ["pr-4182", "origin · forks"]
    for part in "#alerts td.text", "#sessions small":
        assert "pr-4182" in tab.texts(f"{part} button")
    tab.tab_to("takings", "pr-4182")
    tab.press("Enter")
    assert set(tab.texts("#events td.name")) == {"pr-4182"}
    assert tab.focused() == ("events", "Events")
    assert tab.open("report.html", "type=taint").texts("#events td.text button")[0] == "pr-4182"


def test_no_mark_hides_one_of_another_kind(tab):
    record = Record()
    job = record.job("reader").take("x", record.job("writer"), after=50)
    record.events[-1]["alert"] = True
    job.deny("bad.test").end(after=50)
    save_page(record)
    marks = tab.open("report.html").each(".mark", f"[e.classList[1], {BOX}]")
    assert [kind for kind, _ in marks] == ["foreign", "alert", "denial"]
    assert all(a["bottom"] <= b["top"] for (_, a), (_, b) in itertools.pairwise(marks))


def test_the_keyboard_zooms_and_the_list_says_what_that_hides(tab):
    everything = matches(tab.open("report.html"))
    tab.tab_to("timeline", "Zoom in")
    counts = []
    for _ in range(2):
        tab.press("Enter")
        counts.append(matches(tab))
    assert everything > counts[0] > counts[1] and tab.focused() == ("timeline", "Zoom in")
    middle = tab.texts("#events td:first-child")[0]
    tab.tab_to("timeline", "Earlier")
    tab.press(" ")
    assert tab.texts("#events td:first-child")[0] < middle
    assert search(tab, "upload.example.com") == 0
    assert "hides 3 matching events" in tab.texts(".notice")[0]
    tab.tab_to("events", "Show all times")
    tab.press("Enter")
    assert matches(tab) == 3 and tab.texts(".notice") == [] and tab.focused()[0] == "events"


def test_a_drag_zooms(tab):
    everything = matches(tab.open("report.html"))
    (box,) = tab.each("#timeline svg", BOX)
    for kind, x in ("mousePressed", 500), ("mouseMoved", 700), ("mouseReleased", 700):
        tab.call("Input.dispatchMouseEvent", type=kind, x=x, y=box["y"] + 50, button="left")
    wait_for(lambda: tab.texts(".notice"))
    assert 0 < matches(tab) < everything / 2


def test_ids_and_times_are_found_and_back_restores_the_search(tab):
    (job,) = summary("--from", "record.jsonl", "--session", "publish-906")["sessions"]
    tab.open("report.html")
    assert search(tab, job["session_id"]) == job["events"]
    for time in job["started"], job["started"][11:19], job["started"][:23].replace("T", " "):
        assert search(tab, time) and "session_start" in tab.texts("#events td")
    tab.value("history.go(-3)")
    wait_for(lambda: matches(tab) == job["events"])
    assert tab.each("input:focus", "e.value") == [job["session_id"]]


def test_each_count_says_what_it_counts(tab):
    tab.open("report.html")
    counts = [int(text) for text in tab.texts("#alerts td.number")]
    assert tab.texts("#alerts .count") == [f"{sum(counts)} of 11 alerts in {len(counts)} rows"]
    assert f"{11 - sum(counts)} are under Denials" in tab.texts("#alerts .note")[0]


def test_the_focus_stays_with_each_choice(tab):
    tab.open("report.html")
    for place in ("timeline", "e2e-904"), ("graph", "build-web-902, tainted"):
        tab.tab_to(*place)
        for key, chosen in ("Enter", "true"), (" ", "false"):
            tab.press(key)
            assert tab.focused() == place and tab.each(":focus", "e.ariaPressed") == [chosen]
    tab.tab_to("events", "Last")
    tab.press("Enter")
    assert tab.focused() == ("events", "Last") and tab.each(":focus", "e.ariaDisabled") == ["true"]
    save_page(chain(10))
    tab.open("report.html").tab_to("sessions", "Show more (2 left)")
    tab.press("Enter")
    assert tab.focused()[0] == "sessions" and len(tab.texts("#sessions tbody tr")) == 10


def test_a_phone_shows_every_cell_and_keeps_its_place_in_the_graph(tab):
    tab.open("report.html", width=PHONE)
    assert beyond(tab, "h1, td, button, input, select, .mark, .node", PHONE) == []
    save_page(chain(5, readers=5))
    tab.open("report.html", width=PHONE)
    tab.each("#graph .chart", "e.scrollTo(150, 0)")
    search(tab, "job")
    assert tab.each("#graph .chart", "e.scrollLeft") == [150]


@pytest.mark.parametrize("jobs, readers", [(12, 0), (4, 12)])
def test_paper_has_every_node_command_and_cause(tab, jobs, readers):
    save_page(chain(jobs, readers))
    tab.open("report.html")
    count = "document.querySelectorAll('#sessions tbody tr').length"
    tab.value(f"addEventListener('beforeprint', () => window.printed = {count})")
    tab.call("Page.printToPDF", paperWidth=8.27, paperHeight=11.69)
    assert (tab.value("window.printed"), tab.value(count)) == (jobs + readers, 8)

    tab.call("Emulation.setEmulatedMedia", media="print")
    tab.resize(A4)
    tab.value("dispatchEvent(new Event('beforeprint'))")
    assert beyond(tab, "td, td small, .node, .mark", A4) == []
    assert len(tab.texts("#sessions small")) == jobs + readers - 1
    assert len(tab.texts("#graph .session")) == jobs + readers
    assert min(box["height"] for box in tab.each(".node", BOX)) > 22
