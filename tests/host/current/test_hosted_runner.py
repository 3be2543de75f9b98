# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The action on a machine like GitHub's own: steps have sudo, and Docker knows nothing of us."""

import json
import os
import shutil
from pathlib import Path

import pytest
from ci import DEPLOY, REPOSITORY, SERVER, USER, session
from harness import select_events, stored
from host.machine import IMAGE, docker, install, is_installed, make_image, systemctl, worker
from host.test_containers import FETCH, asked
from lab import forge
from lab.lab import UNLISTED
from lab.packages import publish_deb
from lab.system import sh, wait_for

OUT = f"curl -s {UNLISTED}/?out"
ANY_SUDO = f"Defaults secure_path=/usr/sbin:/usr/bin\n{USER} ALL=(ALL) NOPASSWD: ALL\n"
POLICY = "network: {allow: [a.test], sockets: [/run/docker.sock]}"


@pytest.fixture(scope="module")
def hosted(whole_lab):
    if not is_installed():
        install()
    systemctl("stop", "docker.socket", "docker", "containerd")
    for path in Path("/etc/docker/daemon.json"), *Path("/etc/systemd/system").glob(
        "*.d/docker.conf"
    ):
        path.unlink(missing_ok=True)
    systemctl("daemon-reload")
    systemctl("start", "docker")
    os.chmod("/run/docker.sock", 0o666)
    make_image()


@pytest.fixture
def action(lab, hosted):
    """Runs a job, and gives its steps, its summary and its events."""
    lab.write_etc(
        "sudoers",
        f"Defaults env_reset, !fqdn\n{ANY_SUDO}",
    )

    def run(*steps, policy=POLICY, **inputs):
        def job(w):
            pre = w.action("pre", **inputs)
            assert pre.status == 0, pre.log
            return pre, [*map(w.step, steps)], w.action("post", **inputs)

        commit = forge.commit(lab, REPOSITORY, {".github/portcullis.yaml": policy}, anew=True)
        pre, done, post = worker(sha=commit, server_url=f"https://{SERVER}:{forge.PORT}")(job)
        wait_for(lambda: session(pre.outputs["session"])["state"] == "ended")
        wait_for(lambda: not os.path.exists("/usr/local/sbin/runc"))
        return done, post, stored("--session", pre.outputs["session"])

    return run


def test_a_jobs_containers_and_services_join_it_and_others_are_left_alone(lab, action):
    serve = "echo rows >/tmp/index.html; httpd -f -h /tmp"
    service = docker("run", "-d", "-p", "5432:80", IMAGE, "sh", "-c", serve)
    steps = [
        "curl -sS localhost:5432",
        f"docker run --rm --runtime runc {IMAGE} sh -c '{FETCH}'",
        f"docker exec {service} wget {UNLISTED} || docker rm --force {service}",
    ]
    done, post, events = action(
        *steps, policy="network: {allow: [a.test]}", services=json.dumps({"db": {"id": service}})
    )
    assert [step.status for step in done] == [0, 0, 0], (done, sh("portcullis", "tail"))
    assert "rows" in done[0].log and asked(lab) == ["/?a"]
    assert len(select_events(events, "container")) == 2 and "`lock-down`" in post.summary
    docker("run", "--rm", IMAGE, "sh", "-c", FETCH)
    assert asked(lab) == ["/?denied", "/?a", "/?tenant"]


def test_trying_systemds_sockets_fails_no_job_but_trying_dockers_does(action):
    options = {"policy": "{}", "fail_on_deny": "true"}
    done, post, _ = action("sudo systemctl daemon-reload", "busctl list", **options)
    assert all(step.status for step in done) and post.status == 0, post.log
    assert len(post.commands) == post.log.count("this alone fails no job") == 2
    _, post, _ = action("busctl list", "docker ps", **options)
    assert post.status == 123 and "network.sockets can allow it" in post.log


def test_an_audit_drafts_dockers_socket(action):
    _, post, _ = action(f"docker run --rm {IMAGE} true", policy="{}", audit="true")
    assert "/run/docker.sock" in post.summary.partition("Suggested policy")[2]


UNDOING = [
    "portcullis unload --force",
    "rm -r /sys/fs/bpf/portcullis/*",
    "umount -l /sys/fs/bpf",
    "bpftool link list",
    "echo $$ >/sys/fs/cgroup/cgroup.procs",
    "mkdir /sys/fs/cgroup/elsewhere",
    "nsenter -t 1 -m true",
    "rm /var/lib/portcullis/events.db",
    "umount /usr/local/sbin/runc || rm /usr/local/sbin/runc || echo >/usr/local/sbin/runc",
    "mv /var/lib/portcullis /var/lib/aside",
    "nft add table ip mine",
    "modprobe dummy",
    "echo \\|/tmp/x >/proc/sys/kernel/core_pattern",
    "echo add >/sys/class/mem/null/uevent",
    "systemd-run --wait true",
    "kill -0 1",
    "cat /proc/1/environ",
]


def test_with_lock_down_root_cannot_undo_the_policy_and_still_installs_packages(lab, action):
    publish_deb(lab.dir / "www", "hello")
    ordinary = """sudo mkdir -p /var/{lib/apt/lists,cache/apt/archives}/partial /var/log/apt
        echo 'deb [trusted=yes] http://a.test/ ./' | sudo tee /etc/apt/sources.list
        sudo apt-get update && sudo apt-get install -y hello
        test -u /tool && sudo install -o 1 -g 1 -m 4755 /tool /other
        sudo sysctl vm.max_map_count=262144 && unshare -Urm true"""

    tries = [f"sudo sh -c '{script}'" for script in UNDOING]
    done, post, events = action(
        ordinary, *tries, f"sudo {OUT}", lock_down="true", fail_on_deny="true"
    )
    assert done[0].status == 0, done[0].log
    assert [script for script, step in zip([*UNDOING, OUT], done[1:]) if not step.status] == []
    assert "/?out" not in asked(lab) and post.status == 123, post.log
    assert "### Denials" in post.summary and "cron" in post.summary
    assert {"bpf", "cgroupfs", "core_pattern"} <= {
        e["target"] for e in select_events(events, "escape", verdict="deny")
    }


REFUSED = {
    "--privileged": "CAP_SYS_ADMIN",
    "--runtime runc --cap-add NET_ADMIN": "CAP_NET_ADMIN",
    "-v /:/host": "the host's /",
    "-v $PWD/link:/host": "the host's ",
    "-v etc:/host": "volumes/etc",
    "--pid host": "processes",
    "--device /dev/kmsg": "/dev/kmsg",
}


def test_with_lock_down_containers_work_but_get_nothing_of_the_hosts(lab, action):
    ordinary = f"""ln -s /etc link; docker volume create -o type=none -o o=bind -o device=/etc etc
        echo FROM {IMAGE} >Dockerfile
        echo 'RUN --mount=type=cache,dst=/c wget -qO- a.test/?build' >>Dockerfile
        docker build --no-cache -q .
        docker run -d --name kept --init -v $PWD:/work -v data:/data \\
            -v /etc/passwd:/users:ro -v /srv:/more -v /run/docker.sock:/sock {IMAGE} sleep 999
        docker exec kept sh -c '{FETCH}'"""
    tries = [f"docker run --rm {flags} {IMAGE} echo started-$((1+1))" for flags in REFUSED]
    done, _, events = action(
        ordinary,
        *tries,
        "docker exec --privileged kept echo started-$((1+1))",
        lock_down="true",
        may_mount="/opt\n/srv\n",
    )
    assert done[0].status == 0 and asked(lab) == ["/?build", "/?a"], done[0].log
    for step, cause in zip(done[1:], [*REFUSED.values(), "CAP_SYS_ADMIN"]):
        assert step.status and "started-2" not in step.log, step.log
        assert "locked down" in step.log and cause in step.log, step.log
    assert len(select_events(events, "escape", alert=True)) == len(done) - 1


def test_sudo_rs_takes_the_sudoers_file_and_runs_the_hooks_and_the_action(lab, installed, action):
    sh("visudo-rs", "-cf", DEPLOY / "github/sudoers")
    lab.write_etc(
        "sudoers",
        "Defaults secure_path=/usr/sbin:/usr/bin\n" + (DEPLOY / "github/sudoers").read_text(),
    )
    Path("/etc/portcullis/agent.yaml").write_text("default: {}")
    sh("mount", "--bind", shutil.which("sudo-rs"), "/usr/bin/sudo")
    try:
        started, step, completed = worker().hooked(OUT)
        assert (started.status, completed.status) == (0, 0), started.log + completed.log
        assert step.status and "### Denials" in completed.summary
        lab.write_etc("sudoers", ANY_SUDO)
        assert "### Denials" in action(OUT, lock_down="true")[1].summary
    finally:
        sh("umount", "--lazy", "/usr/bin/sudo")
