# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The agent as a runtime's plugin, and the gate. tests/k8s has the same on a real cluster."""

import fcntl
import json
import os
import signal
import subprocess
from errno import EPERM
from pathlib import Path

import nri
import pytest
from agent import Agent, get, metrics, write_config
from ci import READ_ONLY, THROUGH_GATEWAY, TRY_GATEWAY
from containers import routed_network
from credentials import URL, VALUE, credential
from files import read, write
from harness import ask, connect, in_child, portcullis, stored, succeed
from inspected import gateways, network
from lab import system
from lab.lab import ALLOWED, BUILD as BUILT, UNLISTED
from lab.system import sh, wait_for
from nri_runtime import (
    RUN_POD,
    START_CONTAINER,
    STOP_POD,
    Container,
    CrioPod,
    Pod,
    Runtime,
    install_gate,
)
from pins import listed, pin_dir
from stores import back_up, opened

EXCHANGES = Path(__file__).parents[1] / "fuzz/corpus/nri"
BUILD = {"portcullis/policy": "build"}
ALLOWING = {"network": {"allow": ["a.test:22", f"{ALLOWED}:5432"]}}
RULES = [
    {"namespace": "team-*", "choices": {"build": ALLOWING}},
    {"namespace": "strict", "policy": {}, "choices": {"open": {"mode": "audit"}}, "group": "ops"},
]

# For what does not depend on the kernel.
heavy = pytest.mark.heavy


@pytest.fixture
def runtime(own_instance):
    write_config(rules=RULES)
    install_gate("kube-*")
    return Runtime()


def start_agent(meanwhile):
    flags = ["--nri", "nri.sock", "--exempt", "kube-*", "--kubelet-dir", os.path.abspath("kubelet")]
    return Agent(flags=flags, meanwhile=meanwhile, PORTCULLIS_NODE="node-1")


def start(runtime, pod, name="main"):
    """In the order of containerd."""
    container = Container(pod, name)
    assert runtime.tell(RUN_POD, pod) == container.at_gate() == ""
    assert runtime.tell(START_CONTAINER, pod, container) == ""
    return container


def is_confined(group):
    return group(connect, UNLISTED, 22) == EPERM


def test_a_pod_is_one_session_whose_events_name_its_containers(runtime):
    start_agent(runtime.greet)
    pod = Pod("team-a", BUILD)
    init, main = start(runtime, pod, "init"), start(runtime, pod)
    assert is_confined(init) and init(ask, "a.test") == 0 and main(connect, ALLOWED, 22) == 0
    events = pod.events()
    assert [(e["container"], e["verdict"]) for e in pod.events("connect")] == [
        ("init", "deny"),
        ("main", "allow"),
    ]
    assert {(e["node"], e["labels"]["namespace"], e["labels"]["pod"]) for e in events} == {
        ("node-1", "team-a", pod.uid)
    }
    assert (events[0]["kind"], events[0]["group"]) == ("pod", "namespace:team-a")
    assert metrics()["containers_ungated_total"] == 0
    assert runtime.tell(STOP_POD, pod) == "" and is_confined(main)
    pod.remove()
    system.wait_for(lambda: pod.events("session_end") and not os.listdir(pin_dir() / "passes"))


@heavy
@pytest.mark.parametrize(
    "namespace, wish, outcome",
    [
        ("team-a", None, None),
        ("team-a", "open", "in the namespace team-a this pod can choose only from: build"),
        ("strict", None, ("enforce", "ops")),
        ("strict", "open", ("audit", "ops")),
        ("other", None, None),
        ("other", "build", "in the namespace other this pod can choose no policy"),
        ("kube-system", "missing", None),
    ],
)
def test_a_pod_gets_only_what_its_namespace_offers(runtime, namespace, wish, outcome):
    start_agent(runtime.greet)
    pod = Pod(namespace, wish and {"portcullis/policy": wish})
    container = Container(pod, "main")
    if isinstance(outcome, str):
        assert outcome in runtime.tell(RUN_POD, pod) and container.at_gate()
        assert outcome in runtime.tell(START_CONTAINER, pod, container)
        assert metrics()["pod_refusals_total"] == 2 and get("/readyz")[0] == 200
    else:
        assert runtime.tell(RUN_POD, pod) == container.at_gate() == ""
        assert [(row["mode"], row["group"]) for row in listed().values()] == [outcome] * bool(
            outcome
        )


@heavy
def test_a_pod_whose_policy_cannot_be_attached_does_not_start_or_else_reaches_nothing(runtime):
    write_config(rules=[{"namespace": "*", "policy": {**ALLOWING, "volumes": ["/missing"]}}])
    running, new = Pod("a"), Pod("a")
    agent = start_agent(lambda: runtime.greet([running]))
    assert "cannot use the volume /missing" in runtime.tell(RUN_POD, new)
    assert Container(new, "main").at_gate()
    assert running(connect, ALLOWED, 5432) == EPERM and "reaches nothing" in agent.log.read_text()
    write_config(rules=[{"namespace": "*", "policy": ALLOWING}])
    system.wait_for(lambda: running(connect, ALLOWED, 5432) == 0)


def test_while_the_agent_is_away_only_admitted_and_exempt_pods_pass_the_gate(runtime):
    agent = start_agent(runtime.greet)
    old = Pod("team-a", BUILD)
    start(runtime, old)
    agent.stop(signal.SIGKILL)
    restarted, new = Container(old, "again"), Pod("team-a", BUILD)
    waiting = Container(new, "main")
    assert "has not admitted the pod team-a/" in waiting.at_gate()
    assert restarted.at_gate() == Container(Pod("kube-system"), "dns").at_gate() == ""
    assert is_confined(restarted)
    start_agent(lambda: runtime.greet([old, new]))
    assert waiting.at_gate() == "" and is_confined(waiting)
    assert [event["container"] for event in old.events("connect")] == ["again"]


@heavy
def test_it_reconciles_when_the_runtime_comes_back(runtime):
    start_agent(runtime.greet)
    runtime.hang_up()
    system.wait_for(lambda: get("/readyz") == (503, "the container runtime is not connected\n"))
    pod, stopped = Pod("team-a", BUILD), Pod("team-a", BUILD)
    main = Container(pod, "main")
    stopped.sandbox.remove()
    runtime.greet([pod, stopped], [main])
    assert runtime.tell(START_CONTAINER, pod, Container(pod, "ungated")) == ""
    assert is_confined(main) and pod.events("connect")[0]["container"] == "main"
    assert list(listed()) == [pod.id] and get("/readyz")[0] == 200
    assert metrics()["containers_ungated_total"] == 1


def test_isolation_outlasts_a_new_sandbox_whose_network_is_then_the_pods(lab, runtime):
    start_agent(runtime.greet)
    pod = Pod("team-a", BUILD)
    start(runtime, pod)
    pod.sandbox.remove()
    pod.sandbox = Container(pod, "", lab.server_network)
    main = start(runtime, pod)

    def call():
        system.check(system.libc.setns(lab.server_network, system.CLONE_NEWNET))
        return ask("a.test"), connect(ALLOWED, 22)

    assert in_child(call, main.cgroup, [lab.server_network]) == (0, 0)
    assert pod.events("connect")[0]["rule"] == "a.test:22"
    portcullis("isolate", pod.id)
    pod.sandbox.remove()
    pod.sandbox = Container(pod, "")
    assert start(runtime, pod)(ask, "a.test") == EPERM and len(listed("--all")) == 1


@heavy
def test_an_edit_reaches_live_pods_by_itself_and_a_bad_one_does_not(runtime):
    agent = start_agent(runtime.greet)
    selected, free = Pod("team-a", BUILD), Pod("other")
    start(runtime, selected), start(runtime, free)
    Path("agent.yaml").write_text("rules: [{namespace: a}]")
    system.wait_for(lambda: "agent.yaml:1:9: " in agent.log.read_text())
    assert is_confined(start(runtime, Pod("team-b", BUILD))) and not is_confined(free)
    write_config(rules=[{"namespace": "*", "policy": {}, "choices": {"build": {}}}])
    system.wait_for(lambda: selected(connect, ALLOWED, 5432) == EPERM and is_confined(free))


def inspecting(*others):
    return [{"namespace": "*", "policy": {"network": network(READ_ONLY, "a.test", *others)}}]


def start_client(lab, runtime, pod, netns=None):
    """A container with mounts of its own, whose image names a CA by a variable."""
    env = runtime.create(pod, "main", "PATH=/usr/bin", f"CURL_CA_BUNDLE={lab.certificate}")
    container = Container(pod, "main", netns, mounts=[])
    container.env = env
    assert container.at_gate() == runtime.tell(START_CONTAINER, pod, container) == ""
    return container


@heavy
def test_a_pod_gets_a_gateway_and_its_ca_which_outlast_the_agent_and_follow_the_config(
    lab, runtime
):
    node = """node -e 'fetch("https://a.test/").then(r => console.log(r.status))'"""
    write_config(rules=inspecting("bad.test"))
    agent = start_agent(runtime.greet)
    with routed_network(lab) as path, open(path) as netns:
        pod = Pod("a", network=netns.fileno())
        assert runtime.tell(RUN_POD, pod) == ""
        main = start_client(lab, runtime, pod, netns.fileno())
        session = listed()[pod.id]["session_id"]
        assert main.run(TRY_GATEWAY) == THROUGH_GATEWAY and main.run(node) == "200\n"
        (gateway,) = gateways(session)
        assert "CapPrm:\t0000000000000000" in Path(f"/proc/{gateway}/status").read_text()

        agent.stop(signal.SIGKILL)
        assert main.run(TRY_GATEWAY) == THROUGH_GATEWAY
        start_agent(lambda: runtime.greet([pod], [main]))
        write_config(rules=inspecting({"host": "bad.test", "http": "log"}))
        system.wait_for(lambda: pod.events("policy"))
        assert main.run(TRY_GATEWAY) == THROUGH_GATEWAY
        system.wait_for(lambda: pod.events("request", name="bad.test"))
        assert {event["container"] for event in pod.events("request")} == {"main"}
        pod.remove()
        system.wait_for(lambda: not gateways(session) and not os.listdir("state/gateways"))


@heavy
def test_a_pod_gets_a_stand_in_for_a_secret_that_the_agent_has(lab, runtime, origin):
    policy = {"network": network(), "credentials": [credential()]}
    write_config(rules=[{"namespace": "*", "policy": policy}])
    start_agent(runtime.greet)
    with routed_network(lab) as path, open(path) as netns:
        pod = Pod("a", network=netns.fileno())
        assert runtime.tell(RUN_POD, pod) == ""
        main = start_client(lab, runtime, pod, netns.fileno())
        said = main.run(f'curl -s -H "Authorization: $TOKEN" {URL}/reflect; env')
        assert "TOKEN=tok_" in said and VALUE not in said
        assert origin.requests()[0]["headers"]["authorization"] == VALUE
        pod.remove()


@heavy
def test_a_running_pod_gets_its_first_ca_by_an_edit_of_the_config(lab, runtime):
    write_config(rules=[{"namespace": "*", "policy": {}}])
    start_agent(runtime.greet)
    pod = Pod("a")
    assert runtime.tell(RUN_POD, pod) == ""
    main = start_client(lab, runtime, pod)
    assert len(main.env) == 2
    write_config(rules=inspecting("bad.test"))
    system.wait_for(lambda: pod.events("policy"))
    assert main.run(TRY_GATEWAY) == THROUGH_GATEWAY


@heavy
def test_a_container_that_cannot_be_given_the_files_that_its_variables_name_is_refused(runtime):
    write_config(rules=inspecting())
    start_agent(runtime.greet)
    pod = Pod("a")
    assert runtime.tell(RUN_POD, pod) == ""
    container = Container(pod, "main")
    container.env = runtime.create(pod, "main")
    assert "no /dev of its own" in runtime.tell(START_CONTAINER, pod, container)


def test_persistent_volumes_are_traced_by_what_is_mounted_and_can_be_unmounted(runtime, backend):
    volumes = [{"path": "pv:cache-*", "foreign": "taint"}]
    write_config(rules=[{"namespace": "*", "policy": {**ALLOWING, "volumes": volumes}}])
    start_agent(runtime.greet)
    pods = [Pod("a"), Pod("a"), Pod("b")]
    os.mkdir("disk")
    points = [pod.volumes / "kubernetes.io~csi/cache-1/mount" for pod in pods]
    for pod, point in zip(pods, points):
        for path in (point, pod.volumes / "kubernetes.io~empty-dir/cache-2"):
            path.mkdir(parents=True)
        system.mount("disk", point, flags=system.MS_BIND)
    writer, friend, stranger = (start(runtime, pod) for pod in pods)
    writer(write, points[0] / "package")
    for reader, point in zip((friend, stranger), points[1:]):
        reader(read, point / "package")
    assert (friend(connect, ALLOWED, 5432), stranger(connect, ALLOWED, 5432)) == (0, EPERM)
    (taken,) = pods[2].events("foreign")
    assert (taken["volume"], taken["writer"], taken["container"]) == ("cache-1", pods[0].id, "main")
    assert [volume["name"] for volume in pods[0].events()[0]["volumes"]] == ["cache-1"]
    for point in points:
        system.sh("umount", point)


@heavy
def test_only_a_pod_has_persistent_volumes():
    Path("policy").write_text('volumes: ["pv:*"]')
    refused = portcullis("run", "--policy", "policy", "true")
    assert refused.returncode == 125 and "only a pod has persistent volumes" in refused.stderr


@heavy
def test_bad_calls_are_answered_and_bad_framing_begins_a_new_conversation(runtime):
    agent = start_agent(runtime.greet)
    assert runtime.call("UpdateContainer", [])[0] == 12
    assert (
        runtime.call("RunPodSandbox", b"\xff")[0] == runtime.call("StateChange", [(1, 1)])[0] == 3
    )
    assert "no cgroup of its own" in runtime.tell(RUN_POD, Pod("team-a", BUILD, cgroup="shared"))
    runtime.sock.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
    runtime.greet()
    assert "this is not NRI's socket" in agent.log.read_text()
    pod = Pod("team-a", BUILD)
    assert runtime.call("RunPodSandbox", [(1, pod.message())])[0] == 0 and is_confined(pod)


@heavy
@pytest.mark.parametrize("name", ["containerd-1.7-cgroupfs", "containerd-2-systemd"])
def test_what_a_real_runtime_has_said_puts_its_pods_under_policy(runtime, name):
    pods = {}

    def with_stand_in(message):
        """A pod's message, with the id of a process that is in such a cgroup."""
        said = nri.fields(message)
        uid, parent = said[3].decode(), nri.fields(said[8])[3].decode()
        if uid not in pods:
            pods[uid] = Pod(said[4].decode(), uid=uid, cgroup=Path(parent).name)
        return message + nri.encode([(9, pods[uid].sandbox.process.pid)])

    def replay():
        runtime.accept()
        with open(EXCHANGES / name, "rb") as file:
            for *_, call in nri.frames(file):
                at = {b"Configure": None, b"StateChange": 2}.get(call[2], 1)
                payload = [(f, with_stand_in(v) if f == at else v) for f, v in nri.decode(call[3])]
                assert runtime.call(call[2], payload)[:2] == (0, "")

    agent = start_agent(replay)
    assert "connected to containerd" in agent.log.read_text()
    assert set(listed()) == {"strict/early", "strict/on-host"}
    assert all(is_confined(pod) == (pod.namespace == "strict") for pod in pods.values())
    assert stored("--session", "strict/on-host")[0]["labels"]["pod_uid"] in pods


@heavy
def test_an_answer_comes_before_the_runtime_gives_up_and_no_container_before_its_policy(
    runtime, own_instance
):
    start_agent(lambda: runtime.greet(patience=0.4))
    pod = Pod("team-a", BUILD)
    with open(own_instance / "store.lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        assert runtime.tell(RUN_POD, pod) == ""
        assert "still being attached" in runtime.ask_to_create(pod)[0]
    wait_for(lambda: not runtime.ask_to_create(pod)[0])
    assert is_confined(Container(pod, "main"))


@heavy
def test_the_gate_is_added_to_a_container_that_lacks_it_and_that_is_counted(runtime, own_instance):
    gate = os.path.abspath("gate/portcullis-gate")
    (own_instance / "gate").mkdir(parents=True)
    (own_instance / "gate/program").symlink_to(gate)
    agent, pod = start_agent(runtime.greet), Pod("team-a", BUILD)
    assert runtime.ask_to_create(pod, (10, [(2, [(1, gate)])])) == ("", [])
    assert metrics()["containers_ungated_total"] == 0
    assert runtime.ask_to_create(pod) == ("", [gate])
    assert metrics()["containers_ungated_total"] == 1 and "node.configure" in agent.log.read_text()
    checks = json.loads(sh("portcullis", "doctor", "--json"))["checks"]
    assert "pod-gate" in [check["name"] for check in checks]


@heavy
def test_a_privileged_container_marks_its_pod_once(runtime):
    start_agent(runtime.greet)
    pod = Pod("team-a", BUILD)
    start(runtime, pod)
    container = Container(pod, "engine", is_privileged=True)
    for _ in "ab":
        assert runtime.tell(START_CONTAINER, pod, container) == ""
    start(runtime, Pod("team-a", BUILD))  # whose command comes after those
    assert [(e["container_name"], e["escapable"]) for e in pod.events("container")] == [
        ("engine", True)
    ]


@heavy
def test_a_privileged_container_does_not_make_an_old_store_count(runtime, own_instance):
    start_agent(runtime.greet)
    pod = Pod("team-a", BUILD)
    start(runtime, pod)
    name = pod.events("session_start")[0]["session_id"]
    back_up(own_instance)
    succeed("reload", name, "--allow", "a.test")
    with opened(own_instance) as db:
        db.execute("ATTACH 'backup' AS old")
        db.execute("UPDATE sessions SET details = (SELECT details FROM old.sessions)")
    assert runtime.tell(START_CONTAINER, pod, Container(pod, "engine", is_privileged=True)) == ""
    wait_for(lambda: pod.events("container"))
    succeed("grant", name, "b.test")
    rules = pod.events("policy")[-1]["policy"]["network"]["allow"]
    assert rules == ["a.test", {"host": "b.test", "granted": True}]


@pytest.fixture
def as_init():
    """The node's files are those that a sandbox's parent sees."""
    set_child_subreaper = 36
    system.libc.prctl(set_child_subreaper, 1)
    yield
    system.libc.prctl(set_child_subreaper, 0)


@heavy
def test_a_pod_with_no_sandbox_process_gets_its_own_resolver_and_network(
    lab, runtime, monkeypatch, as_init
):
    monkeypatch.setenv("PATH", str(BUILT), prepend=":")
    agent = start_agent(runtime.greet)
    Path("resolv.conf").write_text("nameserver 192.0.2.99\n")
    files = (9, [(1, "/etc/resolv.conf"), (3, os.path.abspath("resolv.conf"))])
    with routed_network(lab) as path, open(path) as netns:
        pod = CrioPod("team-a", BUILD, path)
        container = Container(pod, "main", netns.fileno())
        assert (
            runtime.tell(RUN_POD, pod) == ""
            and "not admitted the pod team-a/" in container.at_gate()
        )
        assert runtime.ask_to_create(pod, files) == ("", []) and container.at_gate() == ""
        assert is_confined(container) and container(connect, ALLOWED, 5432) == 0
        assert pod.events("session_start")[0]["resolvers"] == ["192.0.2.99"]

        agent.stop()
        start_agent(lambda: runtime.greet([pod]))
        assert runtime.ask_to_create(pod, files) == ("", [])
        pauses = ["pgrep", "-f", f"pause {pod.uid} {pod.cgroup}"]
        assert len(sh(*pauses).split()) == 1
        runtime.tell(STOP_POD, pod)
        wait_for(lambda: subprocess.run(pauses, capture_output=True).returncode)


@pytest.mark.parametrize("flags", [[], ["--allow-unwatched"]], ids=["refuse", "allow"])
def test_a_node_that_cannot_enforce_says_so_and_strands_no_pod(runtime, flags):
    """On a kernel that can, the agent is not shown cgroup v2."""
    is_old = tuple(map(int, os.uname().release.split(".")[:2])) < (6, 1)
    hide = ["unshare", "-m", "sh", "-c", f'umount -l {system.cgroup_mount()}; exec "$@"', "sh"]
    words = ["portcullis", "agent", "--config", "agent.yaml", "--nri", "nri.sock", *flags]
    with subprocess.Popen(
        [*([] if is_old else hide), *words], stderr=subprocess.PIPE, text=True
    ) as agent:
        try:
            runtime.greet()
            plain, selected = Pod("team-a"), Pod("team-a", BUILD)
            assert "not admitted" in Container(plain, "early").at_gate()
            assert runtime.tell(RUN_POD, plain) == Container(plain, "main").at_gate() == ""
            refusal, at_gate = (
                runtime.tell(RUN_POD, selected),
                Container(selected, "main").at_gate(),
            )
            assert (refusal + at_gate == "") if flags else ("cannot enforce" in refusal and at_gate)
            assert (get("/readyz")[0], get("/healthz")[0]) == (200, 503)
            assert (metrics()["can_enforce"], metrics()["cgroups_unattached"]) == (0, len(flags))
        finally:
            agent.terminate()
        assert ("runs with no policy" in agent.stderr.read()) == bool(flags)


@heavy
def test_the_gate_is_added_to_a_base_spec_that_keeps_all_else():
    limit = {"type": "RLIMIT_MEMLOCK", "hard": 2**64 - 1}
    spec = {"process": {"rlimits": [limit]}, "hooks": {"createRuntime": [{"path": "/theirs"}]}}
    made = json.loads(sh(BUILT / "portcullis-gate", "add-to-spec", "/gate", input=json.dumps(spec)))
    spec["hooks"]["createRuntime"].append({"path": "/gate"})
    assert made == spec
