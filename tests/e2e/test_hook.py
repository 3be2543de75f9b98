# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The OCI hook and the runtime wrapper, under runc and crun."""

import json
import os
import stat
import subprocess
from errno import EPERM
from pathlib import Path

import pytest
from attached import Cgroup, policy_file, reload
from ci import READ_ONLY, THROUGH_GATEWAY, TRY_GATEWAY
from containers import SERVICE, Container, bridge, hook, is_hybrid, routed_network
from files import done, read, write
from harness import Session, connect, in_child, portcullis, stored
from inspected import gateways, network
from lab import system
from lab.lab import SCRIPTED, UNLISTED
from pins import leftovers, listed
from stores import opened

FETCH_BOTH = f"wget -qO- http://{UNLISTED}/; wget -qO- http://a.test/"
INSPECTING = (READ_ONLY, "a.test", "bad.test")


@pytest.fixture(params=["runc", "crun"])
def runtime(request):
    if request.param == "crun" and is_hybrid():
        pytest.skip("this kernel has cgroup v1 controllers, and crun would leave ours")
    return [request.param]


@pytest.fixture
def bridged(lab):
    with bridge(lab) as made:
        yield made


@pytest.fixture
def routed(lab):
    with routed_network(lab) as path:
        yield path


def test_the_first_call_is_under_the_policy_and_nothing_is_left(lab, runtime):
    container = Container(
        runtime, FETCH_BOTH, hooks=hook("--policy", policy_file(allow=["a.test"]))
    )
    result = container.run()
    assert result.stdout == "hello from the lab\n" and "Operation not permitted" in result.stderr
    events = stored("--session", container.name)
    assert (events[0]["kind"], events[0]["escapable"]) == ("container", False)
    assert events[0]["command"][:2] == ["/bin/busybox", "sh"]
    assert {event["labels"]["container_id"] for event in events} == {container.name}
    assert [event["addr"] for event in events if event["verdict"] == "deny"] == [UNLISTED]
    system.wait_for(lambda: not listed() and not leftovers(lab, events[0]["session_id"]))


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--policy", "/missing"], "/missing"),
        (["--policy", "bad"], "bad:1:1: "),
        (["--config", "empty"], "no rule"),
    ],
)
def test_without_its_policy_the_container_does_not_start(runtime, flags, message):
    Path("bad").write_text("netwrk: {}")
    Path("empty").touch()
    result = Container(runtime, "echo ran", hooks=hook(flags[0], os.path.abspath(flags[1]))).run()
    assert result.returncode != 0 and "ran" not in result.stdout and not listed()
    assert message in result.stderr or runtime == ["crun"]  # which drops a hook's words


def test_a_config_chooses_by_annotations(runtime):
    rules = [
        {"labels": {"team": "web-*"}, "policy": {"network": {"allow": ["a.test"]}}},
        {"labels": {"team": "ops"}, "exempt": True},
    ]
    Path("config").write_text(json.dumps({"default": {}, "rules": rules}))
    hooks = hook("--config", os.path.abspath("config"))
    results = [
        Container(runtime, FETCH_BOTH, hooks=hooks, annotations={"team": team}).run()
        for team in ("web-shop", "ops", "other")
    ]
    assert [result.stdout.count("hello") for result in results] == [1, 2, 0]


@pytest.mark.parametrize("named", ["inside", "outside"])
def test_a_volume_is_found_by_its_path_in_the_container_or_on_the_host(runtime, volume, named):
    writer = done(volume, write, volume / "orders")
    volumes = [{"path": "/cache" if named == "inside" else str(volume), "foreign": "taint"}]
    hooks = hook("--policy", policy_file({"volumes": volumes}, allow=["a.test"]))
    script = "wget -qO- http://a.test/; cat /cache/orders; touch /cache/reply; wget -qO- a.test"
    container = Container(runtime, script, hooks=hooks, mounts=[(volume, "/cache")])
    assert container.run().stdout == "hello from the lab\nx"
    (taken,) = stored("--session", container.name, "--type", "foreign")
    assert (taken["volume"], taken["writer"]) == (str(volume), writer.name)
    assert done(volume, read, volume / "reply").events("foreign", writer=container.name)
    assert container.name in portcullis("trace", volume / "reply").stdout


def test_an_images_resolv_conf_cannot_lead_to_the_hosts_files_or_block(runtime):
    Path("hosts-own").write_text(f"nameserver {SCRIPTED}\n")
    container = Container(runtime, "true", hooks=hook("--policy", policy_file()))
    (container.bundle / "rootfs/etc/resolv.conf").unlink()
    (container.bundle / "rootfs/etc/resolv.conf").symlink_to(os.path.abspath("hosts-own"))
    os.mkfifo(container.bundle / "rootfs/etc/hosts")
    assert container.run().returncode == 0
    assert stored("--session", container.name)[0]["resolvers"] == ["127.0.0.1"]


def test_a_privileged_container_is_marked(runtime):
    hooks = hook("--policy", policy_file())
    container = Container(runtime, "true", hooks=hooks, capabilities=["CAP_SYS_ADMIN"])
    assert container.run().returncode == 0 and stored("--session", container.name)[0]["escapable"]


def test_a_container_joins_the_session_that_starts_it(lab, runtime, volume):
    job = Session("--audit", "--volume", volume)
    container = Container(runtime, "sh", hooks=hook(), mounts=[(volume, "/cache")])
    container.start(job.cgroup)
    reload(job, {"volumes": [{"path": str(volume)}]}, allow=["a.test"])
    assert container.reaches("a.test") and not container.reaches(UNLISTED)
    container.ask("touch /cache/package; echo")
    assert list(listed()) == [job.name]
    portcullis("isolate", job.id)
    assert not container.reaches("a.test")
    job.finish()
    assert container.stop() != 0 and job.events("file", path="package")
    assert [event["container_id"] for event in job.events("container")] == [container.name]
    subprocess.run(container.command("delete", "--force"), capture_output=True)
    system.wait_for(lambda: not listed() and not leftovers(lab, job.id))


def test_an_enforcing_session_can_start_one_that_has_its_own_resolver(lab, runtime):
    container = Container(runtime, FETCH_BOTH, hooks=hook())
    lab.write_etc("resolv.conf", f"nameserver {SCRIPTED}\n")
    job = Cgroup().attach(allow=["a.test"])
    assert job(container.run).stdout == "hello from the lab\n"
    assert [event["addr"] for event in job.events(verdict="deny")] == [UNLISTED]


def test_it_does_not_join_a_session_whose_policy_the_store_has_lost(own_instance, runtime):
    job = Cgroup().attach("--audit")
    with opened(own_instance) as db:
        db.execute("DELETE FROM policies")
    refused = job(Container(runtime, "echo ran", hooks=hook()).run)
    assert refused.returncode and not refused.stdout
    reload(job, {"mode": "audit"}, allow=["a.test"])
    assert job(Container(runtime, "echo ran", hooks=hook()).run).stdout == "ran\n"
    job.detach()


def test_it_joins_every_session_of_a_nest(runtime):
    outer = Cgroup().attach("--audit")
    inner = Cgroup(outer.cgroup).attach("--audit")
    container = Container(runtime, "sh", hooks=hook()).start(inner.cgroup)
    reload(outer, allow=["a.test", "tenant.test"])
    reload(inner, allow=["a.test", "bad.test"])
    names = ("a.test", "tenant.test", "bad.test")
    assert [container.reaches(name) for name in names] == [True, False, False]
    inner.detach()
    assert [container.reaches(name) for name in names] == [True, True, False]
    reload(outer, {"mode": "audit"})
    assert container.stop() is not None


def test_only_its_own_session_reaches_a_service_and_only_while_it_lasts(runtime, bridged):
    path, set_up = bridged
    set_up()
    job, other = Cgroup().attach("--audit"), Cgroup().attach()
    container = Container(runtime, "sh", hooks=hook(), network=path).start(job.cgroup)
    container.ask("httpd -p 5432; echo")
    reload(job)
    assert (job(connect, SERVICE, 5432), other(connect, SERVICE, 5432)) == (0, EPERM)
    assert job.events("connect", inbound=None)[0]["reason_code"] == "own_container"
    reload(job, {"mode": "audit"})
    container.stop()
    reload(job)
    assert job(connect, SERVICE, 5432) == EPERM


def test_the_wrapper_adds_the_hook_and_changes_nothing_else(runtime):
    wrapped = ["portcullis", "oci-runtime", "--policy", policy_file(allow=["a.test"]), "--"]
    theirs = {"createRuntime": [{"path": "/bin/true"}]}
    container = Container(wrapped + runtime, FETCH_BOTH, hooks=theirs)
    file = container.bundle / "config.json"
    spec = json.loads(file.read_text())
    spec["annotations"] = {"note": '"hooks": {} \\ \u00e9'}
    spec["process"]["rlimits"] = [{"type": "RLIMIT_CPU", "hard": 2**64 - 1, "soft": 2**64 - 1}]
    file.write_text(json.dumps(spec, indent=2, ensure_ascii=False))
    assert [container.run().stdout.count("hello") for _ in range(2)] == [1, 1]
    edited = json.loads(file.read_text())
    assert {**edited, "hooks": theirs} == spec
    assert [len(edited["hooks"][stage]) for stage in ("createRuntime", "poststop")] == [2, 1]


def test_the_wrapper_sees_a_network_that_is_set_up_between_create_and_start(runtime, bridged):
    path, set_up = bridged
    job = Cgroup().attach("--audit")
    container = Container(
        ["portcullis", "oci-runtime", "--", *runtime], "httpd -fp 5432", network=path
    )
    quiet = {name: subprocess.DEVNULL for name in ("stdin", "stdout", "stderr")}
    create = container.command("create", f"--bundle={container.bundle}")
    assert job(lambda: subprocess.run(create, **quiet).returncode) == 0
    set_up()
    system.sh(*container.command("start"))
    reload(job)
    system.wait_for(lambda: job(connect, SERVICE, 5432) == 0)
    system.sh(*container.command("delete", "--force"))
    assert len(job.events("container")) == 1


def statuses(container, host="a.test"):
    """Of a GET and a POST over TLS."""
    curl = f"/usr/bin/curl -s -o /dev/null -w '%{{http_code}} ' https://{host}/"
    return container.ask(f"{curl}; {curl} -d x; echo")


def test_an_inspected_container_has_a_gateway_in_its_own_network_until_it_ends(
    lab, runtime, routed
):
    hooks = hook("--policy", policy_file(**network(*INSPECTING)))
    container = Container(runtime, "sh", hooks=hooks, network=routed).with_clients(lab.certificate)
    container.start()
    session = listed()[container.name]["session_id"]
    assert (statuses(container), statuses(container, "bad.test")) == ("200 403", "200 200")
    assert len(gateways(session)) == 1 and container.stop() == 0
    bundle = container.bundle / "rootfs/etc/ssl/certs/ca-certificates.crt"
    assert bundle.read_bytes() == lab.certificate.read_bytes()
    system.wait_for(lambda: not gateways(session))
    system.wait_for(lambda: not listed() and not leftovers(lab, session))
    assert len(stored("--session", session, "--type", "request")) == 2


@pytest.mark.heavy
def test_the_wrapper_gives_variables_to_a_container_and_to_exec_in_place_of_the_hosts(lab, runtime):
    wrapped = ["portcullis", "oci-runtime", "--policy", policy_file(**network(*INSPECTING)), "--"]
    container = Container(wrapped + runtime, "sh").with_clients(lab.certificate).start()
    node = """node -e 'fetch("https://a.test/").then(r => console.log(r.status))' 2>&1"""
    assert container.ask(node) == "200"
    jobs = "/run/portcullis-ca/0123456789abcdef/bundle.pem"
    env = ["PATH=/usr/bin", f"CURL_CA_BUNDLE={jobs}", f"NODE_EXTRA_CA_CERTS={jobs}"]
    args = ["/bin/busybox", "sh", "-c", f"{node}; {TRY_GATEWAY}"]
    process = {"args": args, "env": env, "cwd": "/", "user": {"uid": 1000, "gid": 1000}}
    Path("process.json").write_text(json.dumps(process))
    said = system.sh(*container.command("exec", "--process", "process.json"))
    assert said == f"200\n{THROUGH_GATEWAY}" and container.stop() == 0


def on_a_host_with_its_own_devices(function):
    """Call it in a process of its own. The function has to leave no CA among them."""
    system.check(system.libc.unshare(system.CLONE_NEWNS))
    system.mount("devices", "/dev", "tmpfs", options="size=1m")
    os.mknod("/dev/null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    result = function()
    assert not Path("/dev/portcullis-ca").exists()
    return result


def test_no_container_starts_with_variables_that_lead_nowhere(lab, runtime):
    def with_our_devices(container, *env):
        file = container.bundle / "config.json"
        spec = json.loads(file.read_text())
        spec["mounts"][1].update(type="bind", source="/dev", options=["rbind"])
        spec["process"]["env"] = env
        file.write_text(json.dumps(spec))
        return in_child(lambda: on_a_host_with_its_own_devices(container.run))

    policy = policy_file(**network())
    wrapped = ["portcullis", "oci-runtime", "--policy", policy, "--", *runtime]
    assert with_our_devices(Container(wrapped, "echo ran $SSL_CERT_FILE")).stdout == "ran\n"
    hooked = Container(runtime, "echo ran", hooks=hook("--policy", policy))
    refused = with_our_devices(hooked, "SSL_CERT_FILE=/dev/portcullis-ca/bundle.pem")
    assert refused.returncode != 0 and not refused.stdout
    assert "no /dev of its own" in refused.stderr or runtime == ["crun"]


@pytest.mark.parametrize("owner", ["its own", "a job's"])
def test_a_reload_gives_a_running_container_each_new_ca(lab, runtime, routed, owner):
    job = Cgroup().attach("--audit")
    container = Container(runtime, "sh", hooks=hook(), network=routed).with_clients(lab.certificate)
    container.start(job.cgroup if owner == "a job's" else None)
    job.id = job.id if owner == "a job's" else listed()[container.name]["session_id"]
    reload(job, **network(*INSPECTING))
    assert (statuses(container), statuses(container, "bad.test")) == ("200 403", "200 200")
    reload(job, **network(READ_ONLY, "a.test", {"host": "bad.test", "http": READ_ONLY}))
    assert statuses(container) == statuses(container, "bad.test") == "200 403"
    reload(job, {"mode": "audit"})
    container.stop()


def test_a_container_of_an_inspected_job_has_a_gateway_that_goes_with_it(lab, runtime, routed):
    job = Cgroup().attach(**network(*INSPECTING))
    (own,) = gateways(job.id)
    container = Container(runtime, TRY_GATEWAY, hooks=hook(), network=routed)
    result = job(container.with_clients(lab.certificate).run)
    assert result.stdout == THROUGH_GATEWAY, result.stderr
    system.wait_for(lambda: gateways(job.id) == [own])
    assert [event["status"] for event in job.events("request")] == [200, 403]
    assert not job.events("lost")


def test_the_wrapper_tells_an_engine_why_it_failed():
    Path("config.json").write_text("[]")
    words = ["runc", "--log", "log.json", "--log-format", "json", "create", "--bundle", ".", "c"]
    assert portcullis("oci-runtime", "--", *words).returncode == 125
    assert "config.json is not a JSON object" in json.loads(Path("log.json").read_text())["msg"]


@pytest.mark.parametrize(
    "state, message",
    [
        ("", "not a container's state"),
        ('{"id": "c", "bundle": "/"}', "lacks its id, bundle or pid"),
        ('{"id": "c", "bundle": "/missing", "pid": 2}', "/missing/config.json"),
        ('{"id": "c", "bundle": ".", "pid": PID}', "no cgroup v2 of its own"),
    ],
)
def test_a_state_that_is_no_use_is_refused(state, message):
    Path("config.json").write_text('{"root": {"path": "."}}')
    refused = portcullis("hook", input=state.replace("PID", str(os.getpid())))
    assert refused.returncode == 125 and message in refused.stderr
