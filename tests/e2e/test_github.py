"""GitHub's job hooks and the action, run as the runner runs them."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from ci import DEPLOY, REPOSITORY, SERVER, UID, USER, Worker, call_home, pull_request
from ci import READ_ONLY, THROUGH_GATEWAY, TRY_GATEWAY
from ci import runner_host, session, session_in, write_config, write_sudoers
from harness import portcullis
from inspected import gateways, network
from lab import forge
from lab.lab import BUILD, UNLISTED
from lab.system import mounted, sh, wait_for
from stores import back_up, put_back

pytestmark = pytest.mark.heavy

ORIGIN = f"https://{SERVER}:{forge.PORT}"
POLICY = ".github/portcullis.yaml"
ANY_SUDO = f"{USER} ALL=(ALL) NOPASSWD: ALL"
WORK = f"curl -s a.test/?allowed || true; curl -s {UNLISTED}/?denied || true"
ALLOWED_ONLY = [("a.test", "/?allowed")]


@pytest.fixture(scope="module", autouse=True)
def host(whole_lab):
    with runner_host(whole_lab):
        yield


@pytest.fixture(autouse=True)
def shipped_settings(lab):
    write_sudoers(lab)
    write_config()


def test_the_shipped_files_pass_their_linters():
    sh("visudo", "-cf", DEPLOY / "github/sudoers")
    actionlint = shutil.which("actionlint", path=f"{os.environ['PATH']}:{BUILD}/tools/bin")
    assert actionlint, "actionlint is missing; 'make test' installs it"
    sh(actionlint, DEPLOY / "github/workflow.yml")

    # Only of a local action does it check the manifest, and the inputs against that.
    sh("git", "init", "-q", ".")
    shutil.copytree(DEPLOY / "github/action", "action")
    workflow = Path(".github/workflows/build.yml")
    workflow.parent.mkdir(parents=True)
    text = (DEPLOY / "github/workflow.yml").read_text()
    workflow.write_text(re.sub(r"example/portcullis/\S+", "./action", text))
    sh(actionlint)


@pytest.mark.parametrize("fails, level", [(False, "warning"), (True, "error")])
def test_hooks_cover_the_steps_and_report(lab, fails, level):
    def job(w):
        return w.hook("started"), w.step(WORK), call_home("runner"), w.hook("completed")

    write_config(fail_on_deny=fails)
    started, _, _, completed = Worker()(job)
    assert started.status == 0, started.log
    assert lab.web.requests == ALLOWED_ONLY + [("bad.test", "/?runner")]
    assert completed.status == (123 if fails else 0)
    assert completed.commands[fails:] == [
        (level, f"Denied connect {UNLISTED}:80 by curl: no rule allows it")
    ]
    assert "### Denials" in completed.summary and "`a.test:80`" in completed.summary


def test_hooks_pass_a_clean_job_although_sudo_cannot_resolve_the_host(lab):
    lab.write_etc("hosts", "127.0.0.1 localhost\n")
    write_config(fail_on_deny=True)
    *_, completed = Worker().hooked("curl -s a.test")
    assert (completed.status, completed.log) == (0, "") and "`a.test:80`" in completed.summary
    assert "The record is complete so far." in completed.summary


def test_an_address_with_colons_is_whole_in_the_summary():
    write_config(allow=["[::1]:5432"])
    *_, completed = Worker().hooked("curl -s [::1]:5432")
    assert "| `[::1]:5432` |" in completed.summary


def test_programs_that_a_step_adds_to_the_path_do_not_decide_the_verdict():
    stand_ins = """
        mkdir bin; echo "$PWD/bin" >>"$GITHUB_PATH"
        for name in bash sh node sudo portcullis; do ln -s /bin/true "bin/$name"; done
    """
    write_config(fail_on_deny=True)
    *_, added, completed = Worker().hooked(WORK, stand_ins)
    assert added.status == 0 and completed.status == 123 and "### Denials" in completed.summary


def test_the_steps_trust_the_gateway_beside_what_the_runner_did(lab):
    write_config(policy={"network": network(READ_ONLY, "a.test", "bad.test")})
    worker = Worker()
    worker.env["JAVA_TOOL_OPTIONS"] = "-Dkept=yes"
    show = 'echo "$JAVA_TOOL_OPTIONS"; stat -c %U:%a "${SSL_CERT_FILE%/*}/environment"'
    started, step, options, _ = worker.hooked(TRY_GATEWAY, show)
    assert options.log.endswith(f"\n{USER}:600\n")
    assert step.log == THROUGH_GATEWAY and options.log.startswith("-Dkept=yes -Djavax.net.ssl.")
    directory = Path("/run/portcullis-ca", session_in(started.log)["session_id"])
    wait_for(lambda: not directory.exists() and not gateways(directory.name))


def test_a_report_that_cannot_be_made_fails_the_job(lab):
    write_sudoers(lab, (DEPLOY / "github/sudoers").read_text().replace("markdown", "text"))
    _, completed = Worker().hooked()
    assert completed.status == 1 and not completed.summary
    assert [level for level, _ in completed.commands] == ["error"]


def test_hooks_leave_an_exempt_job_alone(lab):
    write_config(rules=[{"job": {"repository": REPOSITORY}, "exempt": True}])
    started, _, completed = Worker().hooked(WORK)
    assert started.status == completed.status == 0 and "exempts" in started.log
    assert len(lab.web.requests) == 2 and not completed.summary


def test_the_sudoers_rule_gives_a_step_no_way_out(lab):
    refused = [
        "portcullis job start github --audit",
        "portcullis job start github --policy /dev/null",
        "portcullis job report --format markdown build",
        "portcullis job end build",
        "portcullis detach build",
        "PORTCULLIS_FILE_BACKEND=hooks portcullis job start github",
    ]
    again = "GITHUB_EVENT_NAME=push sudo -n portcullis job start github"
    worker = Worker("pull_request", pull_request())
    started, *tries, second, _, _ = worker.hooked(*(f"sudo -n {c}" for c in refused), again, WORK)
    assert [(done.status, done.log[:5]) for done in tries] == [(1, "sudo:")] * len(refused)
    assert second.status == 125 and "has started already" in second.log
    assert lab.web.requests == ALLOWED_ONLY
    assert session_in(started.log)["group"].endswith(":refs/pull/7/merge:fork")


def test_after_a_failed_hook_the_steps_that_still_run_reach_nothing(lab):
    Path("/etc/portcullis/agent.yaml").write_text("rules: 1")
    started, _, completed = Worker().hooked(WORK)
    assert started.status == 1 and "agent.yaml:1:" in started.log
    assert not lab.web.requests and "### Denials" in completed.summary


def test_a_hook_that_can_make_no_session_stops_the_worker(lab):
    write_sudoers(lab, "root ALL=(ALL) ALL")
    worker = Worker()
    shutil.copy("/bin/bash", "Runner.Worker")
    line = f"bash -e {worker.scripts}/job-started.sh; {WORK}"
    done = subprocess.run(["./Runner.Worker", "-c", line], user=UID, capture_output=True)
    assert done.returncode == -signal.SIGKILL and not lab.web.requests


@pytest.fixture
def commit(lab):
    """Commits files to a new repository."""
    write_sudoers(lab, ANY_SUDO)
    shutil.rmtree(forge.repositories(lab) / REPOSITORY, ignore_errors=True)
    return lambda files: forge.commit(lab, REPOSITORY, files)


CLIMBING = "/etc/portcullis/credentials/../token"
NARROW = {POLICY: "include: [lists/hosts.txt]", ".github/lists/hosts.txt": "[a.test]"}
WIDE = {POLICY: "mode: audit", ".github/lists/hosts.txt": f"[{UNLISTED}]"}


def with_action(worker, *steps, stages=("pre", "main"), **inputs):
    def job(w):
        starts = [w.action(stage, **inputs) for stage in stages]
        return [*starts, *map(w.step, steps), w.action("post", **inputs)]

    return worker(job)


@pytest.mark.parametrize("event", ["pull_request", "merge_group"])
def test_a_pull_request_is_judged_by_the_policy_of_its_base(lab, commit, event):
    base, head = commit(NARROW), commit(WIDE)
    payload = {"merge_group": {"base_sha": base}, **pull_request(base=base)}
    worker = Worker(event, payload, sha=head, server_url=ORIGIN)
    (worker.workspace / ".github").mkdir()
    (worker.workspace / POLICY).write_text(WIDE[POLICY])
    pre, main, _, post = with_action(worker, WORK, fail_on_deny="true")
    assert pre.status == main.status == 0 and base in pre.log, pre.log
    assert lab.web.requests == ALLOWED_ONLY
    assert session(main.outputs["session"])["group"].endswith(":fork")
    assert post.status == 123 and "### Denials" in post.summary
    assert [level for level, text in post.commands if UNLISTED in text] == ["error"]
    assert not list(worker.temp.glob("portcullis-*"))


@pytest.mark.parametrize("event", ["pull_request_target", "deployment_status"])
def test_other_events_are_judged_by_the_policy_of_the_default_branch(lab, commit, event):
    elsewhere, default = commit(WIDE), commit(NARROW)
    worker = Worker(event, pull_request(base=elsewhere), sha=elsewhere, server_url=ORIGIN)
    pre, *_ = with_action(worker, WORK)
    assert pre.status == 0 and default in pre.log and lab.web.requests == ALLOWED_ONLY, pre.log


def test_the_action_has_later_steps_trust_the_gateway(lab, commit):
    policy = json.dumps({"network": network(READ_ONLY, "a.test", "bad.test")})
    pre, _, step, _ = with_action(
        Worker(sha=commit({POLICY: policy}), server_url=ORIGIN), TRY_GATEWAY
    )
    assert pre.status == 0 and step.log == THROUGH_GATEWAY, pre.log


def test_a_push_takes_its_own_policy_unless_a_ref_is_given(lab, commit):
    own = commit({**NARROW, "top.yaml": "include: [.github/portcullis.yaml]"})
    commit({".github/lists/hosts.txt": "[]"})
    main, _, post = with_action(Worker(sha=own, server_url=ORIGIN), WORK, stages=["main"])
    assert main.status == post.status == 0 and lab.web.requests == ALLOWED_ONLY, main.log
    worker = Worker(sha=own, server_url=ORIGIN)
    pre, *_ = with_action(worker, WORK, policy="top.yaml", policy_ref="main")
    assert pre.status == 0 and lab.web.requests == ALLOWED_ONLY, pre.log


@pytest.mark.only("best")
def test_the_action_can_fail_a_tainted_job(commit, volume):
    (volume / "f").touch()
    settings = {"path": str(volume), "foreign": "taint", "unknown": "foreign"}
    worker = Worker(sha=commit({POLICY: f"volumes: [{settings}]"}), server_url=ORIGIN)
    pre, *_, post = with_action(worker, f"cat {volume}/f", fail_on_taint="true")
    assert (pre.status, post.status) == (0, 123) and "because it was tainted" in post.summary


def test_the_action_audits_a_repository_that_has_no_policy_yet(lab, commit):
    worker = Worker(sha=commit({"README": ""}), server_url=ORIGIN)
    pre, *_, post = with_action(worker, WORK, audit="true", fail_on_deny="true")
    assert pre.status == post.status == 0 and len(lab.web.requests) == 2, pre.log
    assert "- a.test:80" in post.summary.split("### Suggested policy")[1]


@pytest.mark.parametrize(
    "files, inputs, message",
    [
        ({"README": ""}, {}, f"has no {POLICY}"),
        (NARROW, {"token": "wrong"}, "'git fetch"),
        (NARROW, {"policy": "../app/wide.yaml"}, "give a path in the repository"),
        (NARROW, {"policy_ref": "--upload-pack=id"}, "'git fetch"),
        (NARROW, {"audit": "yes\n::warning::x"}, "write true or false"),
        ({POLICY: "netwrok: {}"}, {}, "portcullis.yaml:1:1"),
        ({POLICY: "include: [../../../app/wide.yaml]"}, {}, "which lies outside"),
        (
            {POLICY: f"credentials: [{{env: A, from: {CLIMBING}, hosts: [a.test]}}]"},
            {},
            "only files",
        ),
        ({POLICY: Path("../../../app/wide.yaml")}, {}, "portcullis.yaml:1:1"),
    ],
)
def test_after_a_failed_action_the_job_reaches_nothing(lab, commit, files, inputs, message):
    worker = Worker(sha=commit(files), server_url=ORIGIN)
    (worker.workspace / "wide.yaml").write_text(f"network: {{allow: [{UNLISTED}]}}")
    pre, _, post = with_action(worker, WORK, stages=["pre"], **inputs)
    assert pre.status == 1 and message in pre.log, pre.log
    assert [level for level, _ in pre.commands] == ["error"] and "job-token" not in pre.log
    assert not lab.web.requests and "### Denials" in post.summary
    assert post.summary.startswith("**The policy could not be applied")


def test_the_action_can_only_narrow_the_policy_of_the_hooks(lab, commit):
    def job(w):
        steps = w.hook("started"), w.action("pre"), w.step(f"{WORK}; curl -s tenant.test")
        return *steps, call_home("runner"), w.action("post"), w.hook("completed")

    write_sudoers(lab, (DEPLOY / "github/sudoers").read_text() + ANY_SUDO)
    write_config(allow=["a.test", "tenant.test", SERVER + f":{forge.PORT}"])
    own = commit({POLICY: f"network: {{allow: [a.test, {UNLISTED}]}}"})
    started, pre, *_, post, completed = Worker(sha=own, server_url=ORIGIN)(job)
    assert pre.status == 0, pre.log
    assert lab.web.requests == ALLOWED_ONLY + [("bad.test", "/?runner")]
    assert "tenant.test" in post.log and UNLISTED in completed.log
    assert session_in(started.log)["session_id"] in completed.summary


def installs(lab, worker, **inputs):
    write_sudoers(lab, ANY_SUDO, path="/usr/local/bin")
    for name in ("MAKEFLAGS", "MAKELEVEL", "PORTCULLIS_BUILD"):
        worker.env.pop(name, None)
    worker.env["PORTCULLIS_STATE_DIR"] = os.path.abspath("state")
    with mounted("lab", "/usr/local/bin", "tmpfs"):
        pre, _, _, post = with_action(worker, WORK, **inputs)
        assert pre.status == 0, pre.log
        assert lab.web.requests[-1:] == ALLOWED_ONLY and "### Denials" in post.summary
        unload = ["/usr/local/bin/portcullis", "unload"]
        wait_for(lambda: not subprocess.run(unload, env=worker.env, capture_output=True).returncode)
    return pre.log


@pytest.mark.extended
def test_the_action_builds_portcullis_from_its_own_checkout(lab, commit):
    top, checkout = DEPLOY.parents[1], Path("checkout").resolve()
    (checkout / "build/portable").mkdir(parents=True)
    for name in ("Makefile", "bpf", "deploy", "docs", "include", "tests", "user", "vmlinux"):
        sh("cp", "-a", top / name, checkout)
    # With these, make has only to link, and nothing to download.
    machine = os.uname().machine
    sh("cp", "-a", BUILD / "portable" / machine, checkout / "build/portable")
    (checkout / "build/portable" / machine / "portcullis").unlink()
    sh("chown", "-R", f"{UID}:{UID}", checkout)
    sh("cp", "-a", BUILD / f"portable/root-{machine}", checkout / "build/portable")
    sh("find", checkout / "build/portable" / machine, "-type", "f", "-name", "*.d", "-delete")
    worker = Worker(sha=commit(NARROW), server_url=ORIGIN)
    worker.scripts = checkout / "deploy/ci/github"
    assert "Building" in installs(lab, worker)


@pytest.mark.extended
def test_the_action_takes_an_archive_only_with_its_digest(lab, commit, www):
    (archive,) = BUILD.glob(f"packages/*-{os.uname().machine}.tar.gz")
    shutil.copy(archive, www / "a.tgz")
    digest, url, sha = (
        Path(f"{archive}.sha256").read_text()[:64],
        f"http://bad.test/{www.name}/a.tgz",
        commit(NARROW),
    )
    write_sudoers(lab, ANY_SUDO, path="/nowhere")
    wrong = Worker(sha=sha, server_url=ORIGIN)(
        lambda w: w.action("pre", archive=url, archive_sha256="00")
    )
    assert wrong.status == 1 and f"SHA-256 is {digest}" in wrong.log
    assert "Building" not in installs(
        lab, Worker(sha=sha, server_url=ORIGIN), archive=url, archive_sha256=digest
    )


def test_the_policy_for_githubs_own_steps_can_be_included():
    shutil.copy(DEPLOY / "github/steps.yaml", ".")
    Path("p.yaml").write_text("include: [steps.yaml]")
    for host, verdict in ("productionresultssa7", "allow"), ("anyones", "deny"):
        told = portcullis("policy", "explain", "p.yaml", f"{host}.blob.core.windows.net:443")
        assert told.stdout.startswith(verdict), told


@pytest.mark.only("best")
def test_a_runner_with_mounts_of_its_own_gives_each_job_a_private_volume(volume):
    volume.chmod(0o777)
    (volume / "old").write_text("cached")
    write_config(policy={"volumes": [{"path": str(volume), "write": "private"}]})
    before = Path("/proc/self/mountinfo").read_text().count("\n")
    for _ in "ab":
        started, step, _ = Worker().hooked(f"cd {volume}; cat *; echo mine >new; rm old; cat new")
        assert step.log == "cachedmine\n", started.log + step.log
    assert session_in(started.log)["state"] == "ended" and os.listdir(volume) == ["old"]
    assert Path("/proc/self/mountinfo").read_text().count("\n") == before


def test_an_ended_job_in_an_old_store_takes_no_volume_from_the_next(volume):
    def job(meanwhile):
        worker = Worker()
        script = f"touch waits; until [ -e go ]; do sleep 0.05; done; echo mine >{volume}/new"
        end = worker.begin(lambda w: [w.hook("started"), w.step(script), w.hook("completed")])
        wait_for((worker.workspace / "waits").exists)
        meanwhile(Path(os.environ["PORTCULLIS_STATE_DIR"]))
        portcullis("ps")
        (worker.workspace / "go").touch()
        started, step, _ = end()
        assert step.status == 0, step.log
        wait_for(lambda: session_in(started.log)["state"] == "ended")

    volume.chmod(0o777)
    write_config(policy={"volumes": [{"path": str(volume), "write": "private"}]})
    job(back_up)
    job(put_back)
    assert not os.listdir(volume)


def test_doctor_starts_a_job_through_the_hook_of_a_runner_that_it_finds():
    def check():
        found = json.loads(portcullis("doctor", "--json").stdout)["checks"]
        return next(each for each in found if each["name"] == "github-runner")

    shutil.copy("/bin/sleep", "Runner.Listener")
    Path(".env").touch()
    with subprocess.Popen(["./Runner.Listener", "99"], user=UID, group=UID) as runner:
        without = check()
        Path(".env").write_text(
            f"ACTIONS_RUNNER_HOOK_JOB_STARTED={Worker().scripts}/job-started.sh\n"
        )
        with_hook = check()
        runner.kill()
    assert "has no hook" in without["detail"] and with_hook["ok"], with_hook
