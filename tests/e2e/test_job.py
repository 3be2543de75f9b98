"""The job commands, under a stand-in for GitHub's worker."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from ci import COMMIT, HEAD, REPOSITORY, SERVER, UID, USER, Worker, call_home, commands_in
from ci import pull_request, runner_host, session, write_config, write_sudoers
from harness import portcullis, process_state, run, stored
from lab.lab import UNLISTED
from lab.system import wait_for

heavy = pytest.mark.heavy
PROJECT = f"{SERVER}/{REPOSITORY}"
MAIN = f"{PROJECT}:refs/heads/main"
SUDO = "sudo -E portcullis job"


@pytest.fixture(scope="module", autouse=True)
def host(whole_lab):
    with runner_host(whole_lab):
        write_sudoers(whole_lab, f"{USER} ALL=(ALL) NOPASSWD:SETENV: ALL")
        yield


@pytest.fixture(autouse=True)
def config():
    write_config()


def start(worker, options=""):
    done = worker.step(f"{SUDO} start github {options}")
    done.id = next(iter(re.findall(r"^[0-9a-f]{16}$", done.log, re.M)), None)
    return done


def job(*steps, options="", worker=None):
    """The results of the start and of each step."""
    return (worker or Worker())(lambda w: [start(w, options), *map(w.step, steps)])


def test_a_jobs_steps_share_one_session_and_its_runner_is_left_alone(lab):
    def steps(w):
        started = start(w)
        w.step("curl -s a.test/?first; sleep 1000 >/dev/null 2>&1 & echo $! >pid")
        denied = w.step(f"curl -s {UNLISTED}/?step")
        call_home("runner")
        return started, denied, w.step(f"{SUDO} report")

    worker = Worker()
    started, denied, report = worker(steps)
    assert started.status == 0 and denied.status == 7, started.log
    assert lab.web.requests == [("a.test", "/?first"), ("bad.test", "/?runner")]
    assert report.status == 0 and f"{UNLISTED}:80" in report.log and "bad.test" not in report.log

    wait_for(lambda: session(started.id)["state"] == "ended")
    assert not process_state(int((worker.workspace / "pid").read_text()))
    assert session(started.id)["group"] == MAIN
    events = stored("--session", started.id)
    assert {"session_start", "exec", "connect", "session_end"} <= {e["type"] for e in events}
    for event in events:
        assert event["session"] == "build" and event["labels"] == {
            "run_url": f"https://{PROJECT}/actions/runs/42/attempts/1",
            "commit": COMMIT,
            "repository": REPOSITORY,
            "ref": "refs/heads/main",
            "fork": "false",
            "event": "push",
            "job": "build",
        }


def test_what_a_pull_request_leaves_in_a_cache_is_foreign_to_the_main_branch(volume):
    def foreign(step, **options):
        started, done, _ = job(step, f"{SUDO} report", worker=Worker(**options))
        assert done.status == 0, done.log
        return [e["path"] for e in stored("--session", started.id, "--type", "foreign")]

    os.chown(volume, UID, UID)
    write_config(policy={"volumes": [{"path": str(volume)}]})
    assert foreign(f"echo 1 >{volume}/ours") == []
    assert foreign(f"echo 2 >{volume}/theirs", event="pull_request", payload=pull_request()) == []
    assert foreign(f"cat {volume}/ours {volume}/theirs") == ["theirs"]


def upstream(event, source):
    origin = {"head_branch": "main", "head_sha": HEAD, "head_repository": {"full_name": source}}
    return {"workflow_run": {"id": 9, "event": event, **origin}}


@heavy
@pytest.mark.parametrize(
    "event, payload, group",
    [
        ("schedule", {}, "refs/heads/main"),
        ("pull_request", pull_request(), "refs/pull/7/merge:fork"),
        ("pull_request", pull_request(REPOSITORY), "refs/pull/7/merge"),
        ("pull_request", pull_request(None), "refs/pull/7/merge:fork"),
        ("pull_request_review", pull_request(), "refs/pull/7/merge:fork"),
        ("pull_request_target", pull_request(), "refs/pull/7/head:fork"),
        ("issue_comment", {"issue": {"number": 7, "pull_request": {}}}, "refs/pull/7/head:fork"),
        ("issue_comment", {"issue": {"number": 7}}, "refs/events/issue_comment:fork"),
        ("workflow_run", upstream("push", REPOSITORY), "refs/runs/9"),
        ("workflow_run", upstream("pull_request", "stranger/app"), "refs/runs/9:fork"),
        ("workflow_run", upstream("issue_comment", REPOSITORY), "refs/runs/9:fork"),
        ("merge_group", {}, f"refs/queue/{COMMIT}:fork"),
        ("yet_to_be_invented", {}, "refs/events/yet_to_be_invented:fork"),
    ],
)
def test_only_the_repositorys_own_events_get_a_branchs_group(event, payload, group):
    (started,) = job(worker=Worker(event, payload))
    assert started.status == 0, started.log
    row = session(started.id)
    assert row["group"] == f"{PROJECT}:{group}"
    assert row["labels"]["ref"] == group.removesuffix(":fork")
    assert row["labels"].get("head_commit") == (HEAD if HEAD in json.dumps(payload) else None)


@heavy
def test_long_and_odd_refs_get_groups_of_their_own():
    refs = ["é" * 200 + "a", "é" * 200 + "b", "main\u200b", "main"]
    groups = [session(job(worker=Worker(ref=f"refs/heads/{r}"))[0].id)["group"] for r in refs]
    assert len(set(groups)) == len(refs) and groups[-1] == MAIN


@heavy
def test_the_configs_rules_choose_by_the_facts(lab):
    Path("/etc/portcullis/none.yaml").write_text("")
    facts = {"provider": "github", "repository": "acme/*", "ref": "refs/pull/**", "fork": "true"}
    rule = {"policy": "none.yaml", "group": "strangers", "fail_on_deny": True}
    write_config(rules=[{"job": {**facts, "event": "pull_request"}, **rule}])
    steps = ("curl -s a.test", f"{SUDO} report")
    started, _, report = job(*steps, worker=Worker("pull_request", pull_request()))
    assert session(started.id)["group"] == "strangers" and report.status == 123
    assert not lab.web.requests
    assert [done.status for done in job(*steps)] == [0, 0, 0] and lab.web.requests


@heavy
def test_a_policy_file_cannot_choose_the_group():
    Path("p.yaml").write_text(f"group: '{MAIN}'")
    worker = Worker("pull_request", pull_request())
    (started,) = job(options=f"--policy {os.getcwd()}/p.yaml", worker=worker)
    assert "group is ignored" in started.log
    assert session(started.id)["group"] == f"{PROJECT}:refs/pull/7/merge:fork"


@heavy
def test_a_step_that_starts_a_job_of_its_own_gains_nothing(lab):
    Path("wide.yaml").write_text(f"network: {{allow: [{UNLISTED}]}}")
    own_worker = f"""
        cp /bin/bash Runner.Worker
        GITHUB_EVENT_NAME=push ./Runner.Worker -c '
            {SUDO} start github --policy {os.getcwd()}/wide.yaml >id
            curl -s {UNLISTED} || echo child denied
            exec 3<>/dev/tcp/{UNLISTED}/80 || echo owner denied'
    """
    worker = Worker("pull_request", pull_request())
    started, inner = job(own_worker, worker=worker)
    assert "child denied" in inner.log and "owner denied" in inner.log
    assert not lab.wire.reached(UNLISTED, 80)
    inner_id = (worker.workspace / "id").read_text().strip()
    assert session(inner_id)["group"] == session(started.id)["group"] != MAIN


def foreign_file(worker):
    worker.payload.write_text('{"hunter2": 1}')
    os.chown(worker.payload, 0, 0)


def replace_with(make):
    def change(worker):
        worker.payload.unlink()
        make(worker.payload)
        os.chown(worker.payload, UID, UID, follow_symlinks=False)

    return change


@heavy
@pytest.mark.parametrize(
    "github, change, message",
    [
        ({"repository": None}, None, "GITHUB_REPOSITORY is not set"),
        ({"ref": ""}, None, "GITHUB_REF is not set"),
        ({"event_path": None}, None, "GITHUB_EVENT_PATH is not set"),
        ({"repository": "acme/app:hunter2"}, None, "repository is malformed"),
        ({"ref": "refs/heads/hunter2:fork"}, None, "ref is malformed"),
        ({"sha": "hunter2"}, None, "commit is malformed"),
        ({"server_url": "hunter2"}, None, "not an HTTP or HTTPS address"),
        ({"event_name": "pull_request_target"}, None, "lacks its number"),
        ({}, foreign_file, "a regular file that the caller owns"),
        ({}, replace_with(os.mkfifo), "a regular file that the caller owns"),
        ({}, replace_with(lambda path: path.symlink_to("/etc/shadow")), "that the caller owns"),
        ({}, lambda w: w.payload.write_text('{"a": hunter2}'), "not a JSON object"),
        ({}, lambda w: os.truncate(w.payload, 33 << 20), "larger than 32 MiB"),
        ({}, lambda w: Path("/etc/portcullis/p.yaml").write_text("x: 1"), "p.yaml:1:1"),
    ],
)
def test_with_bad_input_the_job_fails_and_reaches_nothing(lab, github, change, message):
    worker = Worker(**github)
    if change:
        change(worker)
    started, step = job("curl -s a.test", worker=worker)
    assert started.status == 125 and message in started.log and "hunter2" not in started.log
    assert step.status and not lab.web.requests and session(started.id)["group"] is None


@heavy
def test_the_worker_has_to_be_an_ancestor_and_the_callers():
    # With no ancestors, since a real runner may be running these tests.
    alone = "unshare --pid --fork --mount-proc portcullis job start github"
    done = subprocess.run(alone.split(), capture_output=True, text=True)
    assert done.returncode == 125 and "no Runner.Worker" in done.stderr and not done.stdout
    line = f"setpriv --reuid {UID} {SUDO} start github"
    done = Worker()(lambda w: w.step(line), uid=0)
    assert done.status == 125 and "belongs to another user" in done.log


@heavy
def test_a_command_that_pam_has_moved_still_finds_its_job(lab):
    moved = f"sudo -E sh -c 'echo $$ >{lab.cgroup}/cgroup.procs; exec portcullis job %s'"
    started, report, again = job(moved % "report", moved % "start github")
    assert report.status == 0 and started.id in report.log
    assert again.status == 125 and "has started already" in again.log


@heavy
@pytest.mark.parametrize(
    "line, status, message",
    [
        ("start jenkins", 125, "use github or gitlab"),
        ("start github --config a --policy b", 125, "either"),
        ("start github --policy-root a", 125, "needs --policy"),
        ("report --format html", 125, "use text, markdown or github"),
        ("report", 2, "in no job's session"),
        ("report {}", 125, "not one that 'job start' made"),
        ("end {}", 125, "not one that 'job start' made"),
    ],
)
def test_misuse(line, status, message):
    done = portcullis("job", *line.format(run("true").name).split())
    assert done.returncode == status and message in done.stderr and not done.stdout


@heavy
def test_an_audit_suggests_a_policy_under_which_the_job_passes(lab):
    work = "curl -s tenant.test"
    started, _, page, notes = job(
        work,
        f"{SUDO} report --format markdown",
        f"{SUDO} report --format github",
        options="--audit --fail-on-deny",
    )
    assert page.status == notes.status == 0 and len(lab.web.requests) == 1
    assert {level for level, _ in notes.commands} == {"warning"}
    assert any(text.startswith("Would deny dns tenant.test") for _, text in notes.commands)
    draft = page.log.split("```yaml\n")[1].split("```")[0]
    assert "group" not in draft and "WARNING" not in draft
    Path("draft.yaml").write_text(draft)
    options = f"--policy {os.getcwd()}/draft.yaml --fail-on-deny"
    again = job(work, f"{SUDO} report --format markdown", options=options)
    assert [done.status for done in again] == [0, 0, 0] and "Suggested" not in again[-1].log

    wait_for(lambda: session(started.id)["state"] == "ended")
    assert "- tenant.test:80" in portcullis("job", "report", started.id).stdout


@heavy
def test_a_summary_has_the_requests_and_suggests_rules_for_them(lab):
    write_config([{"host": "a.test", "http": {"preset": "read-only"}}])
    _, _, page, notes = job(
        "curl -s a.test/ -o /dev/null --next -d x 'a.test/%0A::error::x?token=made-up'",
        f"{SUDO} report --format markdown",
        f"{SUDO} report --format github",
        options="--audit",
    )
    assert "### Requests to inspected hosts" in page.log and '- "GET /"' in page.log
    assert not page.commands and "made-up" not in page.log + notes.log
    ((level, text),) = notes.commands
    assert level == "warning" and "request POST a.test:80/%0A::error::x by curl" in text


HOSTILE = ["a\n::error::x", "##[error]x", "%0A::error::x", "\r::error::x", "```\n# x", "<b>|[x](y)"]


@heavy
@pytest.mark.parametrize("options", ["", "--audit"])
def test_what_a_job_calls_itself_stays_text(options):
    Path("odd.py").write_text(
        "import socket\n"
        f"for port, name in enumerate({HOSTILE * 2!r}, 1):\n"
        "    open('/proc/self/comm', 'w').write(name)\n"
        f"    socket.socket().connect_ex(('{UNLISTED}', port))\n"
    )
    script = f"{os.getcwd()}/odd.py"
    steps = [f"ln -s /usr/bin/python3 $'{name}'; ./$'{name}' {script}" for name in HOSTILE]
    started, *_ = job(*steps, options=options)
    reports = {
        name: portcullis("job", "report", "--format", name, started.id).stdout
        for name in ("text", "markdown", "github")
    }
    assert "#[error]x" in reports["text"] and "::error::x" in reports["text"]
    assert not commands_in(reports["text"]) and not commands_in(reports["markdown"])
    notes = commands_in(reports["github"])
    assert len(notes) == len(reports["github"].splitlines()) == 10
    assert all(level == "warning" and not re.search(r"[\r\n]|##\[", text) for level, text in notes)
    assert re.match(r"And \d+ more denials", notes[-1][1])
    html = subprocess.check_output(
        "cmark-gfm --unsafe -e table -e autolink".split(), input=reports["markdown"], text=True
    )
    assert "&lt;b&gt;" in html and not re.search(r"<(b|a|h1)\b", html)


@heavy
def test_lost_events_fail_a_job_that_is_to_fail_on_a_denial(own_instance):
    def steps(w):
        started = start(w, "--fail-on-deny")
        # While the store is locked nobody can empty the ring.
        flood = f"""sudo python3 -c '
import socket, sqlite3
lock = sqlite3.connect("{own_instance}/events.db", 60)
lock.execute("BEGIN IMMEDIATE")
for _ in range(150000):
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"", ("192.0.2.10", 9))'"""
        return started, w.step(flood), w.step(f"{SUDO} report --format github")

    write_config(allow=["192.0.2.10:9/udp"])
    started, flood, report = Worker()(steps)
    assert flood.status == 0, flood.log
    assert report.status == 123 and len(report.commands) == 1
    assert "events were lost" in report.commands[0][1]
    wait_for(lambda: session(started.id)["state"] == "ended")


@pytest.mark.only("best")
def test_a_taint_is_one_annotation_and_can_fail_the_job(volume):
    volume.chmod(0o777)
    policy = {"volumes": [{"path": str(volume), "name": "cache", "foreign": "taint"}]}
    write_config(policy=policy)
    job(f"cd {volume}; touch a b c", worker=Worker("pull_request", pull_request()))
    steps = f"cat {volume}/{{a,b,c}}", f"{SUDO} report --format github"
    cause = f"read cache:a, written by build ({REPOSITORY}, pull request 7)"

    *_, notes = job(*steps)
    assert (notes.status, notes.commands) == (0, [("warning", f"Tainted: {cause}")])
    assert job(steps[1], options="--fail-on-taint")[-1].status == 0
    write_config(policy=policy, fail_on_taint=True)
    started, _, notes = job(*steps)
    failure = f"This job fails because it was tainted: {cause}"
    assert (notes.status, notes.commands) == (123, [("error", failure)])
    assert re.search(
        rf"{started.id} .*  \({REPOSITORY} refs/heads/main\)", portcullis("ps", "-a").stdout
    )


def test_a_job_that_the_kernel_has_cut_off_fails_on_taint_with_no_such_event():
    def steps(w):
        started = start(w, "--fail-on-taint")
        w.step(f"sudo -E portcullis isolate {started.id}")
        return started, w.step(f"{SUDO} report")

    started, report = Worker()(steps)
    assert report.status == 123 and "because it was tainted" in report.log
    wait_for(lambda: session(started.id)["state"] == "ended")
    assert portcullis("job", "report", started.id).returncode == 123
