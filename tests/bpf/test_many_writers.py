"""A directory and a file with so many writers that one event stands for a group of them."""

import json
import os
from errno import EPERM
from pathlib import Path

import pytest
from files import append, done, member, read, taken, write, writers
from harness import attempt, portcullis, run, stored
from lab.system import sh
from stores import RELEASED, opened, to_format_3

WRITERS = 20
ODD = (255, 512, 519)  # a reader looks at slots 256 at a time
pytestmark = pytest.mark.usefixtures("own_instance")


def leave(volume, name):
    write(volume / "shared" / name)
    append(volume / "index")


def look(volume):
    return os.listdir(volume / "shared"), read(volume / "index")


@pytest.fixture
def crowd(volume):
    (volume / "shared").mkdir()
    script = f"echo >{volume}/shared/$0; echo >>{volume}/index"
    policy = {"group": "ci", "volumes": [{"path": str(volume), "name": "cache"}]}
    return [run(["sh", "-c", script, str(n)], policy=policy) for n in range(WRITERS)]


def reader(volume, group="ci", **settings):
    return done(volume, look, volume, group=group, **settings)


def id_of(job):
    return job.all[0]["session_id"]


def exposed(job, *flags):
    return set(sh("portcullis", "trace", "--exposed", "--session", id_of(job), *flags).split())


def test_trusted_writers_are_summed_up_and_all_others_are_named(volume, crowd):
    first = reader(volume)
    named = [(e["path"], e["writer"], "many_writers" in e) for e in first.events("consume")]
    for path in "shared", "index":
        assert [row[1:] for row in named if row[0] == path] == [
            (crowd[0].name, False),
            (crowd[-1].name, True),
        ]
    assert not first.events("foreign")

    running, stranger = member(volume, "ci"), done(volume, leave, volume, "odd", group="other")
    running(leave, volume, "mine")
    assert portcullis("distrust", id_of(crowd[7])).returncode == 0
    second = reader(volume)
    assert sorted(taken(second)) == sorted(
        (op, path, job.name)
        for op, path in (("list", "shared"), ("read", "index"))
        for job in (stranger, crowd[7])
    )
    assert writers(second, "consume") == {crowd[0].name, crowd[-1].name, running.name}


@pytest.mark.heavy
@pytest.mark.only("best")
def test_a_reader_of_another_group_is_told_of_every_writer(volume, crowd):
    assert writers(reader(volume, "other")) == {job.name for job in crowd}
    trusting = reader(volume, "other", trust=["ci"])
    assert len(trusting.events("consume", reason_code="trusted")) == 4 and not taken(trusting)


@pytest.mark.heavy
@pytest.mark.only("best")
def test_what_is_written_after_a_summary_is_seen_through_an_open_file(volume, crowd):
    s = member(volume, "ci")

    def read_twice(step):
        with open(volume / "index", "rb", buffering=0) as file:
            file.read()
            step()
            file.read()

    with s.stepping(read_twice) as step:
        step()
        stranger = done(volume, append, volume / "index", group="other")
    assert taken(s) == [("read", "index", stranger.name)]


@pytest.mark.heavy
@pytest.mark.only("best")
def test_a_tainted_writer_is_in_no_group(volume, crowd):
    done(volume, write, volume / "bait", group="other")
    tainted = member(volume, "ci", foreign="taint")
    tainted(leave, volume, "before")
    reader(volume)
    tainted(lambda: (read(volume / "bait"), leave(volume, "after")))
    tainted.finish()
    for _ in "ab":
        found = reader(volume).events("foreign")
        assert [(e["writer"], e["reason_code"]) for e in found] == [
            (tainted.name, "tainted_writer")
        ] * 2


@pytest.mark.heavy
@pytest.mark.only("best")
def test_a_slot_that_is_used_again_is_judged_anew(volume, crowd, own_instance):
    reader(volume)
    done(volume, lambda: [os.unlink(volume / f"shared/{n}") for n in range(1, 18)], group="ci")
    reader(volume)
    stranger = done(volume, write, volume / "shared/odd", group="other")
    assert taken(reader(volume)) == [("list", "shared", stranger.name)]
    with opened(own_instance) as db:
        assert db.execute("SELECT max(slot) FROM labels").fetchone() == (WRITERS - 1,)
    done(volume, os.unlink, volume / "shared/odd", group="ci")
    done(volume, write, volume / "index", group="ci")
    last = reader(volume)
    assert not taken(last) and writers(last, "consume") >= {crowd[-1].name}
    assert len(last.events("consume", path="index")) == 1


@pytest.mark.heavy
@pytest.mark.only("best")
def test_more_running_writers_than_a_summary_lists_are_all_judged(volume, crowd):
    running = [member(volume, "ci") for _ in range(66)] + [member(volume, "other")]
    for s in running:
        s(leave, volume, s.name)
    during = reader(volume)
    assert writers(during) == {running[-1].name}
    assert writers(during, "consume") >= {s.name for s in running[:-1]}
    for s in running:
        s.finish()
    after = reader(volume)
    assert writers(after) == {running[-1].name} and len(after.events("consume")) == 4


@pytest.mark.heavy
@pytest.mark.only("best")
@pytest.mark.parametrize("is_migrated", [False, True], ids=["new", "migrated"])
def test_trace_follows_the_writers_that_no_event_names(volume, crowd, own_instance, is_migrated):
    if is_migrated:
        to_format_3(own_instance)
    early = done(volume, os.listdir, volume / "shared", group="ci")
    done(volume, os.unlink, volume / "shared/7", group="ci")
    late = done(volume, os.listdir, volume / "shared", group="ci")
    assert crowd[7].name not in writers(early, "consume")

    sh("portcullis", "export", "-o", "bundle")
    for source in [], ["--from", "bundle"]:
        assert early.id in exposed(crowd[7], *source) and late.id not in exposed(crowd[7], *source)
        assert {early.id, late.id} <= exposed(crowd[8], *source)
        upstream = json.loads(sh("portcullis", "trace", "--json", "--session", early.id, *source))
        assert {edge["from"] for edge in upstream["edges"]} >= set(map(id_of, crowd))
        of_name = json.loads(sh("portcullis", "trace", "--json", "cache:shared/7", *source))
        assert [edge["to"] for edge in of_name["edges"] if edge["op"] == "list"] == [early.id]
    assert stored("--from", "bundle") == stored()

    Path("lines").write_text(sh("portcullis", "tail", "--json"))
    assert (
        "only one of many writers" in portcullis("trace", "cache:index", "--from", "lines").stderr
    )


@pytest.mark.heavy
@pytest.mark.only("hooks")
def test_a_read_that_is_refused_exposes_nobody(volume, crowd):
    stranger = done(volume, append, volume / "index", group="other")
    s = member(volume, "ci", foreign="deny")
    assert s(attempt, read, volume / "index") == EPERM
    assert s.finish().id not in exposed(stranger) | exposed(crowd[7])


@pytest.mark.heavy
@pytest.mark.only("best")
def test_a_summary_that_is_made_again_and_again_stays_in_use(volume, crowd):
    running = member(volume, "ci")
    running(leave, volume, "mine")
    done(volume, leave, volume, "later", group="ci")
    s = member(volume, "ci")
    for _ in range(70):
        sh("portcullis", "distrust", "--undo", running.id)
        s(look, volume)
    done(volume, leave, volume, "last", group="ci")
    assert len(reader(volume).events("consume", path="shared")) == 3


@pytest.mark.heavy
@pytest.mark.only("best")
def test_untrusted_writers_are_found_wherever_their_slots_are(volume):
    policy = {"volumes": [{"path": str(volume)}]}
    jobs = [
        run(["mkdir", volume / str(n)], "--group", "other" if n in ODD else "ci", policy=policy)
        for n in range(520)
    ]
    s = done(volume, os.listdir, volume, group="ci")
    assert writers(s) == {jobs[n].name for n in ODD} and len(s.events("consume")) == 2
    edges = json.loads(sh("portcullis", "trace", "--json", "--session", s.id))["edges"]
    assert {edge["count"] for edge in edges} == {1}


@pytest.mark.heavy
@pytest.mark.only("best")
def test_a_listing_while_a_name_is_in_quarantine_exposes_nobody_afterwards(volume, crowd):
    def listing():
        return done(volume, os.listdir, volume / "shared", group="ci").id

    before = listing()
    sh("portcullis", "volume", "quarantine", "--writer", id_of(crowd[7]), volume)
    meanwhile = listing()
    sh("portcullis", "volume", "restore", volume)
    after = listing()
    sh("portcullis", "export", "-o", "bundle")
    for source in [], ["--from", "bundle"]:
        assert exposed(crowd[7], *source) & {before, meanwhile, after} == {before, after}


@pytest.mark.heavy
@pytest.mark.only("best")
@pytest.mark.extended
@pytest.mark.skipif(not RELEASED.exists(), reason="the release is built only from git history")
def test_a_writer_under_the_releases_programs_is_judged_after_going_back_and_forth(
    volume, crowd, own_instance, monkeypatch
):
    done(volume, os.unlink, volume / "shared/5", group="ci")
    reader(volume)
    to_format_3(own_instance)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{RELEASED.parent}:{os.environ['PATH']}")
        stranger = done(volume, write, volume / "shared/odd", group="other")
    assert taken(reader(volume)) == [("list", "shared", stranger.name)]
