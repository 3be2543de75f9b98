# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What only newer engines do, and what takes too long for the usual guest."""

import json
import subprocess
import time
from pathlib import Path

import pytest
from ci import session_in
from harness import select_events, stored
from host.machine import IMAGE, SHARE, configure, docker, link, make_image, systemctl, worker
from host.test_containers import FETCH, allowing, asked, for_jobs
from lab.lab import UNLISTED
from lab.system import sh, wait_for

SOCKETS = ["/run/docker.sock", "/run/dbus/system_bus_socket", "/run/systemd/private"]


def events_of(started, *kind, **fields):
    return select_events(
        stored("--session", session_in(started.log)["session_id"]), *kind, **fields
    )


def checks():
    found = json.loads(sh("portcullis", "doctor", "--json"))["checks"]
    return {check["name"]: check for check in found}


def build_at_once(dockerfiles):
    """Has two jobs with different policies begin their builds at the same moment."""
    names = ["a.test", "tenant.test"]
    rules = [
        {
            "job": {"repository": f"acme/{name}"},
            "policy": allowing(name, "*.both.test", sockets=SOCKETS),
        }
        for name in names
    ]
    configure({}, rules=rules)
    runners = [worker(repository=f"acme/{name}") for name in names]

    def job(w):
        started = w.hook("started")
        (w.workspace / "ready").touch()
        wait_for(lambda: all((each.workspace / "ready").exists() for each in runners))
        return started, w.step("docker build --no-cache -q .")

    for runner, steps in zip(runners, dockerfiles):
        (runner.workspace / "Dockerfile").write_text(f"FROM {IMAGE}\n{steps}\n")
    results = [finished() for finished in [runner.begin(job) for runner in runners]]
    assert [build.status for _, build in results] == [0, 0], [build.log for _, build in results]
    return [started for started, _ in results]


def test_builds_of_two_jobs_at_once_each_join_their_own(lab, engine):
    steps = [f"RUN echo {n}; sleep 15\nRUN echo \\\n {n}; {FETCH}" for n in ("one", "two")]
    jobs = build_at_once(steps)
    assert sorted(asked(lab)) == ["/?a", "/?tenant"]
    for started in jobs:
        assert [event.get("ambiguous") for event in events_of(started, "container")] == [None] * 2


def test_a_step_that_either_job_may_have_asked_for_is_under_both_and_outlasts_the_first(
    lab, engine
):
    steps = [f"ENV WAIT={wait}\nRUN {FETCH}; sleep $WAIT; {FETCH}" for wait in (15, 60)]
    first, second = build_at_once(steps)
    assert events_of(first, "container", ambiguous=True) and "/?denied" not in asked(lab)
    assert events_of(second, "connect", verdict="allow", name="tenant.test")


def test_compose_starts_a_jobs_services_in_its_session(lab, engine):
    services = {
        "db": {
            "image": IMAGE,
            "command": ["sh", "-c", "echo rows >/tmp/index.html; httpd -f -h /tmp"],
            "stop_grace_period": "0s",
        },
        "app": {
            "image": IMAGE,
            "command": ["sh", "-c", f"until wget -qO- db; do sleep 1; done; {FETCH}"],
            "depends_on": ["db"],
        },
    }

    def job(w):
        (w.workspace / "compose.yaml").write_text(json.dumps({"services": services}))
        return w.hook("started"), w.step(
            "docker compose up --exit-code-from app; docker compose down"
        )

    configure(allowing("tenant.test"), rules=for_jobs("a.test"))
    started, step = worker()(job)
    assert step.status == 0 and "rows" in step.log and asked(lab) == ["/?a"], step.log
    assert len(events_of(started, "container")) == 2 and not events_of(started, "escape")


INNER = f"""export PATH=/usr/sbin:/usr/bin DOCKER_HOST=unix:///tmp/inner.sock
    dockerd -H $DOCKER_HOST --data-root /tmp/data --storage-driver vfs --bridge none \\
        --iptables=false --ip6tables=false --ip-forward=false \\
        --exec-opt native.cgroupdriver=cgroupfs >/tmp/log 2>&1 &
    until docker version >/dev/null 2>&1; do sleep 2; done
    tar -C / -c bin | docker import - inner >/dev/null
    docker run --rm --network host inner /bin/sh -c '/bin/wget -qO- {UNLISTED}/?inner; echo ran'"""
OWN_NAMESPACE = (
    'umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec /bin/sh -c "$0"'
)


def start_inner_engine(name, namespace, *command):
    """Gives ways to get its output and its alerts."""
    shared = [("/usr", "/usr"), ("/usr/lib", "/lib"), ("/usr/lib64", "/lib64")]
    flags = [f"--volume={path}:{target}:ro" for path, target in shared]
    flags += ["--privileged", f"--cgroupns={namespace}", "--tmpfs=/tmp:exec,size=200m"]
    docker("run", "-d", f"--name={name}", *flags, IMAGE, *(command or ["/bin/sh", "-c"]), INNER)
    return (
        lambda: time.sleep(2) or docker("logs", name),
        lambda: [e["reason_code"] for e in stored("--session", name, "--type", "escape")],
    )


@pytest.mark.parametrize("namespace", ["private", "host"])
def test_docker_in_docker_with_a_cgroup_namespace_stays_under_the_policy(lab, engine, namespace):
    configure({})
    unshare = ["/usr/bin/unshare", "--cgroup", "/bin/sh", "-c", OWN_NAMESPACE]
    output, alerts = start_inner_engine(namespace, namespace, *unshare * (namespace == "host"))
    wait_for(lambda: "ran" in output())
    assert not asked(lab) and not alerts()


@pytest.mark.parametrize("mode", ["audit", "enforce"])
def test_docker_in_docker_without_one_is_an_alert(lab, engine, mode):
    configure({"mode": mode})
    output, alerts = start_inner_engine(mode, "host")
    wait_for(lambda: "ran" in output() or (mode == "enforce" and alerts()))
    assert (alerts(), asked(lab)) == (["left_session"], ["/?inner"] * (mode == "audit"))
    docker("rm", "--force", mode)


def test_doctor_finds_each_way_around_dockers_wrapper(engine):
    configure({})
    names = ("docker", "docker-runc", "docker-build")
    found = checks()
    assert [found[name]["ok"] for name in (*names, "config", "agent")] == [True] * 5, found
    Path("/etc/portcullis/agent.yaml").write_text("rules: []")
    found = checks()
    assert all("no 'default'" in found[name]["remedy"] for name in names), found
    assert found["docker"]["detail"].startswith("portcullis: cannot put the container")
    configure({})
    Path("/etc/systemd/system/containerd.service.d/docker.conf").unlink()
    systemctl("daemon-reload")
    systemctl("restart", "containerd")
    found = checks()
    assert [found[name]["ok"] for name in names] == [True, False, True], found
    assert "containerd.service.d" in found["docker-runc"]["remedy"]
    assert "doctor" not in docker("images")


@pytest.fixture
def podman(installed):
    link(SHARE / "oci/podman.conf", "/etc/containers/containers.conf.d")
    make_image("podman")
    sh("iptables", "--policy", "FORWARD", "ACCEPT")  # Docker has made it drop all but its own
    yield
    Path("/etc/containers/containers.conf.d/podman.conf").unlink()


def test_podman_looks_names_up_from_its_first_instruction(lab, podman):
    configure(allowing("a.test"))
    sh("podman", "network", "create", "named")
    for runtime, network in ("portcullis-crun", "podman"), ("portcullis-runc", "named"):
        words = ["podman", "--runtime", runtime, "run", "--rm", "--network", network]
        sh(*words, IMAGE, "sh", "-c", FETCH)
        assert asked(lab) == ["/?a"], sh("portcullis", "tail", "-n", 20)
    assert checks()["podman"]["ok"]


def test_podman_with_the_hook_alone_looks_names_up_once_it_has_started(lab, installed):
    configure(allowing("a.test"))
    sh("iptables", "--policy", "FORWARD", "ACCEPT")
    link(SHARE / "oci/hooks.d/portcullis.json", "/usr/share/containers/oci/hooks.d")
    script = f"until wget -qO- a.test/?a; do sleep 1; done; wget {UNLISTED}; true"
    subprocess.run(["podman", "run", "--rm", IMAGE, "sh", "-c", script], check=True, timeout=200)
    assert asked(lab) == ["/?a"] and "not the wrapper" in checks()["podman"]["detail"]
    Path("/usr/share/containers/oci/hooks.d/portcullis.json").unlink()


@pytest.mark.parametrize(
    "command",
    [
        "run --rm {}",
        "--cgroup-manager cgroupfs run --rm {}",
        "run -d --cgroups enabled {} && until [ -z $(sudo podman ps -q) ]; do sleep 2; done",
    ],
    ids=["systemd", "cgroupfs", "its monitor leaves"],
)
def test_a_jobs_podman_container_joins_it(lab, podman, command):
    def job(w):
        run = command.format(f"{IMAGE} sh -c '{FETCH}'")
        return w.hook("started"), w.step(f"sudo podman {run}")

    lab.write_etc("sudoers", Path("/etc/sudoers").read_text() + "runner ALL=(ALL) NOPASSWD: ALL\n")
    configure(
        allowing("tenant.test"),
        rules=[{"job": {"provider": "github"}, "policy": allowing("a.test", sockets=SOCKETS)}],
    )
    started, step = worker()(job)
    assert step.status == 0 and asked(lab) == ["/?a"], step.log
    assert len(events_of(started, "container")) == 1 and not events_of(started, "escape")
