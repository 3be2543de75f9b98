# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""`write: private`, and `write: deny` by a read-only mount, for each kind of session."""

import json
import os
import shutil
import subprocess
from errno import ENOSPC, EPERM, EROFS
from pathlib import Path

import pytest
from agent import Agent, write_config
from attached import Cgroup, policy_file
from containers import Container, hook
from files import append, done, member, read, taken, write, writers
from harness import Session, attempt, portcullis, run, stored
from lab import system
from nri_runtime import RUN_POD, START_CONTAINER, Pod, Runtime, install_gate
from nri_runtime import Container as PodContainer


def tree(top):
    return {
        str(path.relative_to(top)): path.is_file() and path.read_bytes() for path in top.rglob("*")
    }


def mounts():
    return Path("/proc/self/mountinfo").read_text()


def private(volume, **settings):
    return {"volumes": [{"path": str(volume), "name": "cache", "write": "private", **settings}]}


def fill(volume):
    os.makedirs(volume / "dir/sub")
    for name in ("warm", "index", "old", "dir/sub/f"):
        write(volume / name, data=b"warm")


def test_a_job_sees_the_cache_and_its_own_changes_and_leaves_nothing(disk):
    def change():
        append(disk / "index")
        write(disk / "note")
        os.unlink(disk / "old")
        os.rename(disk / "dir", disk / "moved")
        return tree(disk)

    main = done(disk, fill, disk, group="main")
    before, mounted = tree(disk), mounts()
    job, other = (member(disk, "pr", write="private", trust=["main"]) for _ in range(2))
    seen = job.inside(change)
    assert (seen["index"], seen["note"], seen["moved/sub/f"]) == (b"warmx", b"x", b"warm")
    assert "old" not in seen and other.inside(tree, disk) == tree(disk) == before
    assert ("read", "warm", main.name) in taken(job, "consume")
    assert not job.events("file") and not job.events(alert=True) and mounts() == mounted


def test_the_lower_files_keep_their_provenance(volume):
    def plant():
        fill(volume)
        shutil.copy("/usr/bin/true", volume / "program")

    def use():
        os.stat(volume / "old")
        read(volume / "warm")
        append(volume / "index")
        os.listdir(volume / "dir")
        os.chmod(volume / "program", 0o700)
        subprocess.run(volume / "program", check=True)

    planter = done(volume, plant)
    job = member(volume, write="private", foreign="taint")
    job.inside(use)
    uses = [("read", "warm"), ("read", "index"), ("list", "dir"), ("exec", "program")]
    assert taken(job) == [(*each, planter.name) for each in uses] and job.events("taint")


def test_the_layer_has_a_limit_and_the_top_keeps_its_permissions(volume):
    def make_files():
        for number in range(10000):
            write(volume / f"f{number}", data=b"")

    os.chown(volume, 12, 34)
    os.chmod(volume, 0o2775)
    job = member(volume, write="private", private_size="1MiB")
    top = job.inside(os.stat, volume)
    assert (top.st_uid, top.st_gid, top.st_mode) == (12, 34, os.stat(volume).st_mode)
    assert job.inside(attempt, make_files) == ENOSPC
    large = run(f"head -c 2M /dev/zero >{volume}/f", policy=private(volume, private_size="1MiB"))
    assert large.status and "No space left" in large.stderr and not os.listdir(volume)


@pytest.mark.parametrize("how", ["private", "deny"])
def test_no_other_path_leads_to_the_real_files(volume, how):
    """There are mounts of its parent, of a part of it, and within it."""
    fill(volume)
    before, here = tree(volume), Path.cwd()
    with (
        system.mounted(here, here.parent / f"{here.name}-alias", flags=system.MS_BIND) as alias,
        system.mounted(volume / "dir", "part", flags=system.MS_BIND) as part,
        system.mounted("tmpfs", volume / "dir/sub", "tmpfs", options="size=1m") as inner,
    ):
        write(inner / "mounted")
        script = f"touch in-cwd {alias}/volume/by-alias {part}/by-part {inner}/in-mount; ls -R"
        if how == "private":
            script += f"; mv {here} {here}-moved || mv {volume} {volume}-moved || echo fixed"
        job = run(
            script, "--policy", policy_file(private(volume, write=how)), popen={"cwd": volume}
        )
        assert os.listdir(inner) == ["mounted"]
    assert tree(volume) == before and "mounted" in job.stdout, job.stderr
    if how == "private":
        assert {"in-cwd", "by-alias", "by-part", "in-mount", "fixed"} <= set(job.stdout.split())


def test_a_volume_or_a_path_within_a_private_one_has_its_own_write(volume):
    for name in ("results", "logs", "hooks"):
        os.mkdir(volume / name)
    paths = [{"match": "logs", "write": "allow"}, {"match": "hooks", "write": "deny"}]
    policy = private(volume, paths=paths)
    policy["volumes"].append({"path": str(volume / "results")})
    job = run(f"cd {volume}; touch note results/r logs/l hooks/h", policy=policy)
    assert sorted(tree(volume)) == ["hooks", "logs", "logs/l", "results", "results/r"]
    assert "hooks/h': Read-only" in job.stderr and not job.events(alert=True)


def test_a_write_that_gets_around_the_mount_is_denied_or_else_an_alert(volume, backend):
    job = member(volume, write="private")
    shutil.rmtree(volume)  # this takes the session's mount away
    volume.mkdir()
    assert job.inside(attempt, write, volume / "note") == (EPERM if backend == "hooks" else 0)
    assert set(job.alerts()) == {"around_mount"}


@pytest.mark.only("fsnotify")
def test_write_deny_is_a_read_only_mount(volume):
    main = done(volume, fill, volume)
    job = member(volume, write="deny")
    assert job.inside(lambda: (attempt(append, volume / "warm"), read(volume / "warm"))) == (
        EROFS,
        b"warm",
    )
    assert writers(job) == {main.name}


@pytest.mark.only("best")
def test_only_the_volumes_own_mode_decides_whether_it_is_private(volume):
    run(f"touch {volume}/kept", "--audit", policy=private(volume))
    job = run(f"touch {volume}/gone", policy={"mode": "audit", **private(volume, mode="enforce")})
    assert job.status == 0 and os.listdir(volume) == ["kept"]


@pytest.mark.only("best")
@pytest.mark.parametrize(
    "rule, cause",
    [
        ({"match": "*.log", "write": "allow"}, "cannot cover a pattern"),
        ({"match": "missing", "write": "allow"}, "has to exist"),
        ({"match": "link/x", "write": "allow"}, "no symlink"),
    ],
)
def test_a_rule_that_no_mount_can_give_stops_the_start(volume, rule, cause):
    os.symlink("/", volume / "link")
    job = run("touch ran", policy=private(volume, paths=[rule]))
    assert job.status == 125 and cause in job.stderr and not os.path.exists("ran")


@pytest.mark.only("best")
def test_a_reload_cannot_change_the_mounts(volume):
    job, plain = Session(policy=private(volume)), Session("--volume", volume)
    assert portcullis("reload", job.id, "--add", "--allow", "a.test").returncode == 0
    for session, policy in [(job, {"volumes": [str(volume)]}), (plain, private(volume))]:
        refused = portcullis("reload", session.id, "--policy", policy_file(policy))
        assert refused.returncode == 125 and "only at its start" in refused.stderr
    job.inside(write, volume / "note")
    assert not os.listdir(volume)


@pytest.mark.only("best")
def test_learning_and_testing_say_that_private_writes_are_not_on_record(volume):
    job = run(f"touch {volume}/f", policy=private(volume))
    draft = portcullis("policy", "learn", "--session", job.name).stdout
    assert "writes are not recorded" in draft and "copy its settings here" in draft
    stricter = policy_file(private(volume, write="deny"))
    assert "private copy" in portcullis("policy", "test", stricter, "--session", job.name).stdout


@pytest.mark.only("fsnotify")
def test_an_attached_cgroup_cannot_have_mounts_but_may_bring_its_own(volume):
    def attach(**settings):
        file = policy_file(private(volume, **settings))
        return portcullis("attach", "--cgroup", Cgroup().cgroup, "--policy", file)

    for refused in (attach(), attach(write="deny")):
        assert refused.returncode == 125 and "has no mount namespace" in refused.stderr
    system.sh("mount", "--bind", "-o", "ro", volume, volume)
    assert attach(write="deny").returncode == 0
    system.unmount(volume)


@pytest.mark.parametrize(
    "how, named", [("private", "inside"), ("private", "host"), ("deny", "host")]
)
def test_a_container(volume, how, named):
    main = done(volume, fill, volume)
    before, mounted = tree(volume), mounts()
    policy = private("/cache" if named == "inside" else volume, write=how)
    binds = [(volume, "/cache"), (volume / "dir", "/part")]
    container = Container(["runc"], "sh", hooks=hook("--policy", policy_file(policy)), mounts=binds)
    container.start()
    seen = container.ask("echo -n x >/part/note; cat /cache/warm /cache/dir/note; echo")
    assert seen == ("warmx" if how == "private" else "warm")
    if named == "host":
        assert portcullis("reload", container.name, "--add", "--allow", "a.test").returncode == 0
    container.stop()
    found = stored("--session", container.name, "--type", "foreign")
    assert [(e["path"], e["writer"]) for e in found] == [("warm", main.name)]
    assert tree(volume) == before and mounts() == mounted


@pytest.mark.parametrize("how", ["private", "deny"])
@pytest.mark.parametrize("place", ["/data/cache", "/data/own"])
@pytest.mark.only("best")
def test_nothing_propagates_from_a_container_to_the_host(volume, how, place):
    """The volume is a mount of its own within a shared one, or a directory of that one."""
    with system.mounted("data", "data", "tmpfs", options="size=1m") as data:
        system.sh("mount", "--make-shared", data)
        for name in ("cache", "own"):
            os.mkdir(data / name)
        real = volume if place == "/data/cache" else data / "own"
        hooks = hook("--policy", policy_file(private(real, write=how)))
        binds = [(data, "/data"), (volume, "/data/cache")]
        container = Container(["runc"], "sh", hooks=hooks, mounts=binds)
        spec = json.loads((container.bundle / "config.json").read_text())
        spec["linux"]["rootfsPropagation"] = "rshared"
        spec["mounts"][2]["options"] = ["rbind", "rshared"]
        spec["mounts"][3]["options"] = ["rbind", "rprivate"]
        (container.bundle / "config.json").write_text(json.dumps(spec))
        container.start().ask(f"touch {place}/note; echo")
        container.stop()
        points = [line.split()[4] for line in mounts().splitlines()]
        assert points.count(str(data)) == 1 and str(data / "own") not in points
        assert "portcullis-private" not in mounts() and not os.listdir(real)


@pytest.mark.only("best")
def test_a_container_that_joins_a_session_shares_its_layer(volume):
    job = Session(policy={"mode": "audit", **private(volume, mode="enforce")})
    job.inside(write, volume / "ours")
    container = Container(["runc"], "sh", hooks=hook(), mounts=[(volume, "/cache")])
    assert container.start(job.cgroup).ask("touch /cache/theirs; cat /cache/ours; echo") == "x"
    container.stop()
    assert sorted(job.inside(os.listdir, volume)) == ["ours", "theirs"] and not os.listdir(volume)


def test_a_pods_containers_share_one_layer_with_or_without_the_agent(own_instance, volume):
    def container(name, **options):
        return PodContainer(pod, name, mounts=[(point, cache)], **options)

    main = done(volume, fill, volume)
    before, cache = tree(volume), Path("in-pod").resolve()
    cache.mkdir()
    write_config(rules=[{"namespace": "*", "policy": private("pv:*")}])
    install_gate()
    runtime = Runtime()
    flags = ["--nri", "nri.sock", "--kubelet-dir", os.path.abspath("kubelet")]
    agent = Agent(flags=flags, meanwhile=runtime.greet)
    pod = Pod("team", has_mounts=True)
    point = pod.volumes / "kubernetes.io~csi/cache/mount"
    point.mkdir(parents=True)
    system.mount(volume, point, flags=system.MS_BIND)
    assert runtime.tell(RUN_POD, pod) == ""

    first = container("init")
    assert "only portcullis-gate can" in runtime.tell(START_CONTAINER, pod, first)
    assert first.at_gate() == runtime.tell(START_CONTAINER, pod, first) == ""
    first.inside(write, cache / "note")
    first.remove()
    busy = container("busy", directory=cache)
    assert "start it in another directory" in runtime.tell(START_CONTAINER, pod, busy)
    agent.stop()
    gated = container("main")
    assert gated.at_gate() == ""
    assert gated.inside(lambda: read(cache / "note") + read(cache / "warm")) == b"xwarm"
    assert [event["writer"] for event in pod.events("foreign")] == [main.name]
    assert tree(volume) == before and "portcullis-private" not in mounts()
    system.unmount(point)
