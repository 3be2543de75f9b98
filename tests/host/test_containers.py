# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Docker with the runtime wrapper, and Podman with the hooks file."""

import json
import subprocess
from pathlib import Path

import pytest
from ci import session_in
from harness import select_events, stored
from host.machine import IMAGE, SHARE, configure, docker, link, make_image, worker
from lab.lab import UNLISTED
from lab.system import sh, wait_for

HELLO = "hello from the lab"
FETCH = f"wget -qO- {UNLISTED}/?denied; wget -qO- a.test/?a; wget -qO- tenant.test/?tenant; true"


def allowing(*rules, **network):
    return {"network": {"allow": list(rules), **network}}


def for_jobs(*rules):
    return [
        {"job": {"provider": "github"}, "policy": allowing(*rules, sockets=["/run/docker.sock"])}
    ]


def asked(lab):
    paths, lab.web.requests = [path for _, path in lab.web.requests], []
    return paths


def test_a_container_gets_the_policy_of_its_labels_and_none_starts_without_one(lab, engine):
    configure(
        allowing("a.test"), rules=[{"labels": {"team": "b"}, "policy": allowing("tenant.test")}]
    )
    docker("run", "--rm", "--name", "plain", IMAGE, "sh", "-c", FETCH)
    assert asked(lab) == ["/?a"]
    docker(
        "run", "--rm", "--label", "team=b", "--privileged", "--name", "bb", IMAGE, "sh", "-c", FETCH
    )
    assert asked(lab) == ["/?tenant"]
    plain, privileged = stored("--session", "plain"), stored("--session", "bb")
    assert (plain[0]["escapable"], privileged[0]["escapable"]) == (False, True)
    assert plain[-1]["type"] == "session_end" and plain[-1]["labels"]["image"] == IMAGE

    configure({"volumes": [{"path": "/missing"}]})
    failed = subprocess.run(
        ["docker", "run", "--rm", IMAGE, "echo", "ran"], capture_output=True, text=True
    )
    assert failed.returncode != 0 and failed.stdout == ""
    assert "cannot use the volume /missing" in failed.stderr


def test_a_jobs_containers_are_under_its_policy_and_it_reaches_its_services(lab, engine):
    def job(w):
        started = w.hook("started")
        service = w.step(
            f"""docker network create jobs
            docker create --name db --network jobs --network-alias database -p 80 {IMAGE} \\
                sh -c 'echo rows >/tmp/index.html; httpd -f -h /tmp'
            docker start db
            curl -sS --retry 9 --retry-all-errors --retry-delay 2 "$(docker port db 80 | head -1)"
            curl -sS $(docker inspect -f '{{{{.NetworkSettings.Networks.jobs.IPAddress}}}}' db)"""
        )
        step = w.step(
            f"""docker run --rm --network jobs --label team=b {IMAGE} \\
                sh -c 'wget -qO- database; {FETCH}'
            docker exec db wget -qO- {UNLISTED}/?denied || true"""
        )
        return started, service, step

    rules = [{"labels": {"team": "b"}, "exempt": True}, *for_jobs("a.test")]
    configure(allowing("tenant.test"), rules=rules)
    started, service, step = worker()(job)
    assert service.status == 0 and service.log.count("rows") == 2, service.log
    assert "rows" in step.log and asked(lab) == ["/?a"], step.log
    events = stored("--session", session_in(started.log)["session_id"])
    assert len(select_events(events, "container", image=IMAGE)) == 2
    assert len(select_events(events, "connect", verdict="deny", addr=UNLISTED, comm="wget")) == 2
    wait_for(lambda: docker("inspect", "-f", "{{.State.Status}}", "db") == "exited")


def test_the_policy_that_an_audit_suggests_lets_the_same_job_pass(lab, engine):
    def job(w):
        script = f"""docker network create audited
            docker run -d --rm --network audited --network-alias database {IMAGE} httpd -f
            docker run --rm --network audited {IMAGE} sh -c 'wget -q database; wget -qO- a.test'"""
        return w.hook("started"), w.step(script)

    configure({"mode": "audit"})
    session = session_in(worker()(job)[0].log)["session_id"]
    draft = sh("portcullis", "policy", "learn", "--session", session)
    Path("draft.yaml").write_text(draft)
    network = json.loads(sh("portcullis", "policy", "check", "--json", "draft.yaml"))["network"]
    assert (network["allow"], network["sockets"]) == (["a.test:80"], ["/run/docker.sock"]), draft
    assert "resolvers" not in draft
    sh("portcullis", "policy", "test", "draft.yaml", "--session", session)


def test_a_container_from_outside_is_not_taken_for_that_of_a_job_which_is_connected(lab, engine):
    def job(w):
        started = w.hook("started")
        w.step(
            f"mkfifo in; docker run --rm -i --name waits {IMAGE} cat <>in >out 2>&1 & echo up >in"
        )
        wait_for(lambda: "up" in (w.workspace / "out").read_text(), 120)
        (w.workspace / "ready").touch()
        wait_for((w.workspace / "go").exists, 120)
        return started

    configure(allowing("tenant.test"), rules=for_jobs("a.test"))
    runner = worker()
    finished = runner.begin(job)
    wait_for((runner.workspace / "ready").exists, 180)
    docker("run", "--rm", IMAGE, "sh", "-c", FETCH)
    (runner.workspace / "go").touch()
    joined = stored("--session", session_in(finished().log)["session_id"], "--type", "container")
    assert asked(lab) == ["/?tenant"] and [event["container_name"] for event in joined] == ["waits"]


@pytest.mark.parametrize("buildkit", [0, 1])
def test_the_steps_of_a_jobs_build_are_under_its_policy_and_its_pulls_are_not(
    lab, engine, buildkit
):
    def job(w):
        (w.workspace / "Dockerfile").write_text(f"FROM {IMAGE}\nRUN {FETCH}\n")
        build = f"DOCKER_BUILDKIT={buildkit} docker build --no-cache -q ."
        return w.hook("started"), w.step(build), w.step(f"docker pull pull{buildkit}.test/image")

    configure(allowing("tenant.test"), rules=for_jobs("a.test"))
    _, build, _ = worker()(job)
    assert build.status == 0 and asked(lab) == ["/?a"], build.log
    assert f"pull{buildkit}.test" in lab.dns_log.read_text()


def test_podman_runs_the_hook_with_runc_and_crun(lab, installed):
    link(SHARE / "oci/hooks.d/portcullis.json", "/usr/share/containers/oci/hooks.d")
    make_image("podman")
    configure({}, rules=[{"labels": {"team": "a"}, "policy": allowing("a.test")}])
    for runtime in ("runc", "crun"):
        words = ["podman", "--runtime", runtime, "run", "--rm", "--network=host"]
        assert HELLO in sh(*words, "--annotation", "team=a", IMAGE, "sh", "-c", FETCH)
        assert asked(lab) == ["/?a"]
    configure({"volumes": [{"path": "/missing"}]})
    failed = subprocess.run([*words, IMAGE, "echo", "ran"], capture_output=True, text=True)
    assert failed.returncode != 0 and failed.stdout == ""
    Path("/usr/share/containers/oci/hooks.d/portcullis.json").unlink()
