"""The driver for GitLab's custom executor, called as gitlab-runner calls it."""

import json
import os
import shutil
from pathlib import Path

import pytest
from ci import COMMIT, DEPLOY, REPOSITORY, SERVER, UID, USER, GitLabRunner, call_home
from ci import READ_ONLY, THROUGH_GATEWAY, TRY_GATEWAY
from ci import runner_host, session_in, write_config, write_sudoers
from harness import portcullis, process_state, stored
from inspected import gateways, network
from lab.lab import UNLISTED

pytestmark = pytest.mark.heavy

PROJECT = f"{SERVER}/{REPOSITORY}"
DENIED = f"curl -s {UNLISTED} || true"
BUILD_FAILURE, SYSTEM_FAILURE = GitLabRunner.BUILD_FAILURE, GitLabRunner.SYSTEM_FAILURE


@pytest.fixture(scope="module", autouse=True)
def host(whole_lab):
    with runner_host(whole_lab):
        yield


@pytest.fixture(autouse=True)
def config():
    write_config(allow=["a.test", SERVER])


def test_every_stage_runs_in_one_session_and_the_runner_outside(lab):
    def job(r):
        clone = f"GIT_SSL_CAINFO={lab.certificate} git clone -q https://{SERVER}/project.git"
        return [
            r.call("prepare"),
            r.stage("get_sources", clone),
            r.stage("build_script", f"{DENIED}; sleep 1000 >/dev/null 2>&1 & echo $! >pid"),
            call_home("runner"),
            r.stage("after_script", "kill -0 $(<pid); curl -s a.test/?after"),
            r.stage("upload_artifacts_on_success", "cat portcullis.md"),
            r.stage("cleanup_file_variables", ":"),
            r.call("cleanup"),
            r.call("cleanup"),
        ]

    lab.publish_repository()
    runner = GitLabRunner()
    prepared, sources, build, _, after, upload, last, *cleanups = runner(job)
    for done in (prepared, sources, build, after, upload, last, *cleanups):
        assert done.status == 0, done.log
    assert (runner.project / "project/README").stat().st_uid == UID
    others = [request for request in lab.web.requests if request[0] != SERVER]
    assert others == [("bad.test", "/?runner"), ("a.test", "/?after")]
    assert "### Denials" in upload.log and "`a.test:80`" in upload.log
    assert "Denials:" in last.log and f"{UNLISTED}:80" in last.log

    row = session_in(prepared.log)
    assert (row["state"], row["group"]) == ("ended", f"{PROJECT}:refs/heads/main")
    assert not process_state(int((runner.project / "pid").read_text()))
    events = stored("--session", row["session_id"])
    assert {(e["labels"]["run_url"], e["labels"]["commit"], e["session"]) for e in events} == {
        (f"https://{PROJECT}/-/jobs/42", COMMIT, "unit tests")
    }
    assert "job-token" not in str(events) + prepared.log


def test_the_stages_trust_the_gateway_which_goes_with_the_job():
    write_config(policy={"network": network(READ_ONLY, "a.test", "bad.test")})
    done = GitLabRunner().job(build_script=TRY_GATEWAY)
    assert done.build_script.log == THROUGH_GATEWAY
    directory = Path("/run/portcullis-ca", session_in(done.prepare.log)["session_id"])
    assert not directory.exists() and not gateways(directory.name)


def test_a_job_has_neither_root_nor_the_runners_files(lab):
    write_sudoers(lab, f"{USER} ALL=(ALL) NOPASSWD: ALL")
    Path("roots").write_text("kept")
    script = (
        f"id -u; sudo -n true 2>/dev/null || echo no sudo; ln -s {os.getcwd()}/roots portcullis.md"
    )
    job = GitLabRunner().job(build_script=script, upload_artifacts_on_success="env")
    assert job.build_script.log == f"{UID}\nno sudo\n"
    upload = job.upload_artifacts_on_success.log
    assert "could not be saved" in upload and Path("roots").read_text() == "kept"
    assert "JOB_RESPONSE_FILE" not in upload and "PORTCULLIS" not in upload


@pytest.mark.parametrize(
    "git, group, event",
    [
        ({"ref": "refs/merge-requests/7/head"}, "refs/merge-requests/7/head:fork", "merge_request"),
        ({"ref": "main", "ref_type": "tag"}, "refs/tags/main", "tag"),
        ({"ref": "refs/heads/main"}, "refs/heads/refs/heads/main", "branch"),
    ],
)
def test_variables_choose_neither_the_group_nor_the_policy(lab, git, group, event):
    write_config(rules=[{"job": {"ref": "refs/heads/main"}, "exempt": True}])
    variables = {
        "CI_COMMIT_REF_NAME": "main",
        "CI_COMMIT_BRANCH": "main",
        "CI_PIPELINE_SOURCE": "push",
        "CI_PROJECT_PATH": "acme/release",
        "CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "5",
        "JOB_RESPONSE_FILE": "/dev/null",
    }
    job = GitLabRunner(variables=variables, **git).job(build_script=DENIED)
    row = session_in(job.prepare.log)
    assert (row["group"], row["labels"]["event"]) == (f"{PROJECT}:{group}", event)
    assert job.build_script.status == 0 and not lab.web.requests


def test_a_denial_can_fail_the_job_and_a_scripts_own_status_comes_first():
    job = GitLabRunner("--fail-on-deny").job(
        get_sources=":", build_script=DENIED, upload_artifacts_on_failure="cat portcullis.md"
    )
    assert (job.build_script.status, job.build_script.code) == (BUILD_FAILURE, 123)
    upload = job.upload_artifacts_on_failure
    assert upload.status == 0 and "This job fails" in upload.log
    assert "This job fails" in job.cleanup_file_variables.log

    job = GitLabRunner("--fail-on-deny").job(step_script=f"{DENIED}; exit 9")
    assert (job.step_script.status, job.step_script.code) == (BUILD_FAILURE, 9)

    job = GitLabRunner("--fail-on-deny").job(
        build_script="curl -s a.test", after_script=DENIED, archive_cache=":"
    )
    assert job.build_script.status == 0 and job.after_script.code == job.archive_cache.code == 123


@pytest.mark.only("best")
def test_a_taint_can_fail_the_job(volume):
    (volume / "f").touch()
    write_config(volumes=[{"path": str(volume), "foreign": "taint", "unknown": "foreign"}])
    job = GitLabRunner("--fail-on-taint").job(get_sources=":", build_script=f"cat {volume}/f")
    assert (job.build_script.status, job.build_script.code) == (BUILD_FAILURE, 123)


def test_an_audit_prints_a_suggested_policy(lab):
    job = GitLabRunner("--audit").job(build_script="curl -s tenant.test")
    assert "- tenant.test:80" in job.cleanup_file_variables.log and lab.web.requests


def test_an_exempt_job_runs_with_no_session(lab):
    write_config(rules=[{"job": {"provider": "gitlab"}, "exempt": True}])
    job = GitLabRunner().job(build_script=f"id -u; curl -so /dev/null {UNLISTED}")
    assert "exempts" in job.prepare.log and job.build_script.log == f"{UID}\n" and lab.web.requests
    assert {done.status for done in vars(job).values()} == {0}


@pytest.mark.parametrize(
    "git, message",
    [
        ({"ref": ""}, "ref is missing"),
        ({"ref_type": "other"}, "ref is missing"),
        ({"sha": None}, "commit is missing"),
        ({"repo_url": "job-token@example.com:a.git"}, "not an HTTP or HTTPS address"),
        ({"repo_url": "https://a:job-token/x@example.com/a.git"}, "is malformed"),
    ],
)
def test_without_its_facts_no_stage_runs(git, message):
    runner = GitLabRunner(**git)
    job = runner.job(build_script="touch ran")
    assert job.prepare.status == job.build_script.status == SYSTEM_FAILURE
    assert message in job.prepare.log and "job-token" not in job.prepare.log
    assert job.cleanup.status == 0 and not (runner.project / "ran").exists()


@pytest.mark.parametrize("user", ["root", "nobody-here"])
def test_the_jobs_user_has_to_be_an_ordinary_one(user):
    runner = GitLabRunner(user=user)
    assert runner.job(build_script="touch ran").build_script.status == SYSTEM_FAILURE
    assert not (runner.project / "ran").exists()


def test_no_stage_runs_once_the_session_has_ended():
    def job(r):
        name = session_in(r.call("prepare").log)["session_id"]
        return portcullis("job", "end", name).returncode, r.stage("build_script", "touch ran")

    runner = GitLabRunner()
    ended, build = runner(job)
    assert ended == 0 and build.status == SYSTEM_FAILURE and not (runner.project / "ran").exists()


@pytest.mark.only("best")
def test_with_mounts_of_its_own_a_job_has_a_private_volume(volume):
    volume.chmod(0o777)
    write_config(policy={"volumes": [{"path": str(volume), "write": "private"}]})
    assert "no mount namespace of its own" in GitLabRunner().job().prepare.log
    runner = GitLabRunner("--own-mounts")
    done = runner.job(build_script=f"echo mine >{volume}/new", after_script=f"cat {volume}/new")
    assert done.after_script.log == "mine\n" and not os.listdir(volume), done
    shutil.rmtree(runner.temp)


def test_doctor_prepares_a_job_through_the_driver_of_a_runner_that_it_finds():
    config = (DEPLOY / "gitlab/config.toml").read_text()
    Path("portcullis").symlink_to(DEPLOY)
    Path("/etc/gitlab-runner").mkdir(exist_ok=True)
    Path("/etc/gitlab-runner/config.toml").write_text(
        config.replace("/usr/share/portcullis/ci", os.path.abspath("portcullis"))
    )
    found = json.loads(GitLabRunner()(lambda _: portcullis("doctor", "--json").stdout))["checks"]
    shutil.rmtree("/etc/gitlab-runner")
    assert [check["ok"] for check in found if check["name"] == "gitlab-runner"] == [True], found
