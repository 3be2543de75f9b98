# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The chart's life on a cluster. Pods take long to start, so the tests go on from each other."""

import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import select_events
from host.machine import systemctl
from k8s import cluster
from k8s.cluster import DEPLOY, DNS, NODE, Pod, add_namespace, answers, api, container, create
from k8s.cluster import eventually
from k8s.recorder import record
from lab.fleet import Fleet
from lab.lab import ALLOWED, UNLISTED
from lab.system import sh
from pins import PINS

CACHE, DISK = Path("/srv/cache"), Path("/srv/disk")
WEB = "web.shop.svc.cluster.test"
AGENTS = "/api/v1/namespaces/portcullis/pods?labelSelector=app.kubernetes.io/component=agent"
BUILD = {"portcullis/policy": "build"}
POLICY = {
    "network": {"allow": [WEB, "a.test"], "resolvers": [DNS]},
    "volumes": [
        {"path": str(CACHE), "name": "cache", "foreign": "taint"},
        {"path": "pv:*", "foreign": "taint"},
    ],
}
PRIVATE = {"volumes": [{"path": str(CACHE), "name": "cache", "write": "private"}]}
INSPECTED = {
    "network": {
        "allow": [{"host": "a.test", "http": {"preset": "read-only"}}],
        "upstream_ca": ["lab.pem"],
    }
}
TOKEN = "tok_made-up-0123456789"
ASKING = {
    "network": {
        "allow": [{"host": "a.test", "http": {"allow": ["GET /"], "ask": ["POST /**"]}}],
        "upstream_ca": ["lab.pem"],
    },
    "credentials": [{"env": "TOKEN", "from": "/run/credentials/tokens/api", "hosts": ["a.test"]}],
}
CHOICES = {"build": "build.yaml", "review": PRIVATE, "install": "install.yaml", "ask": "ask.yaml"}
VALUES = {
    "image": {"pullPolicy": "Never"},
    "node": {"configure": True},
    "config": {
        "rules": [
            {"namespace": "team-*", "choices": CHOICES},
            {"namespace": "strict", "policy": {"network": {"allow": ["a.test"]}}},
        ]
    },
    "policies": {"build.yaml": POLICY, "install.yaml": INSPECTED, "ask.yaml": ASKING},
    "credentials": ["tokens"],
}
LIBRARIES = "/usr/lib/x86_64-linux-gnu"
CURL = f"{LIBRARIES}/ld-linux-x86-64.so.2 /curl -sS -o /dev/null -w '%{{http_code}} '"
CURL_MOUNTS = {LIBRARIES: LIBRARIES, "/curl": "/usr/bin/curl"}
ROUNDS = f"""while :; do
    wget -qO- a.test/ >/dev/null && echo ok || echo failed
    wget -qO- {UNLISTED}/?secret 2>/dev/null && echo leaked
    sleep 2
done"""


def helm(*words):
    return sh("helm", "--namespace", "portcullis", *words, "--timeout", "6m")


def upgrade(*flags):
    file = cluster.HOME / "values.json"
    file.write_text(json.dumps(VALUES))
    helm("upgrade", "--install", "portcullis", DEPLOY / "chart", "--values", file, *flags)


def ready_agent(other_than=None):
    for pod in api(AGENTS)["items"]:
        states = pod["status"].get("containerStatuses", [])
        is_live = "deletionTimestamp" not in pod["metadata"] and states and states[0]["ready"]
        if is_live and pod["metadata"]["name"] != other_than:
            return pod["metadata"]["name"]


def agent_log():
    return answers(f"/api/v1/namespaces/portcullis/pods/{ready_agent()}/log?container=agent") or ""


def logged(pod, kind=None, **fields):
    """The events that the cluster's log pipeline would get."""
    lines = [line for line in agent_log().splitlines() if line.startswith('{"v"')]
    return select_events(map(json.loads, lines), kind, session=pod.session, **fields)


def plugin(*words):
    return sh("kubectl", "portcullis", *words)


def run_in(pod, script):
    return sh(
        "kubectl", "exec", "-n", pod.namespace, pod.name, "-c", "main", "--", "sh", "-c", script
    )


def place(selector):
    patch = {"spec": {"template": {"spec": {"nodeSelector": {"agent": selector}}}}}
    api("/apis/apps/v1/namespaces/portcullis/daemonsets/portcullis", patch, "PATCH")


def send_agent_away():
    place("nowhere")
    eventually(lambda: not api(AGENTS)["items"])


def goes_on(pod):
    """It makes more rounds, and none so far has gone wrong."""
    count = len(pod.log().split())
    assert set(eventually(lambda: len(words := pod.log().split()) > count + 1 and words)) == {"ok"}


@pytest.fixture(scope="module")
def pods(whole_lab, dns):
    VALUES["policies"]["lab.pem"] = sh("openssl", "x509", "-in", whole_lab.certificate)
    CACHE.mkdir()
    DISK.mkdir()
    for name in ("portcullis", "shop", "team-a", "team-b", "strict"):
        add_namespace(name)
    create("Secret", "tokens", "portcullis", stringData={"api": TOKEN})
    serve = "echo goods >/index.html; exec httpd -f -p 8080 -h /"
    web = Pod("shop", "web", serve, labels={"app": "web"})
    spec = {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]}
    create("Service", "web", "shop", spec=spec)
    early = Pod("strict", "early", "exec sleep infinity")
    eventually(lambda: web.is_ready() and early.is_ready() and dns.is_ready())
    config = cluster.CONFIG.read_text()
    upgrade()
    eventually(ready_agent)
    record(f"/job/keep/{cluster.SUITE}-{cluster.DRIVER}", b"on-host")
    return SimpleNamespace(web=web, early=early, config=config)


def test_a_pod_is_under_its_policy_from_its_init_containers_first_connect(lab, dns, pods):
    script = """wget -qO- web.shop; wget -qO- secret.test; wget -qO- secret.shop
        until wget -qO- 127.0.0.1:8000; do sleep 1; done; echo done; exec sleep infinity"""
    probe = {"readinessProbe": {"httpGet": {"port": 8000, "path": "/"}, "timeoutSeconds": 20}}
    pods.first = pod = Pod(
        "team-a",
        "first",
        script,
        BUILD,
        initContainers=[container("init", f"wget -qO- {UNLISTED}/?secret; echo tried")],
        beside=[container("side", "echo near >/index.html; exec httpd -f -p 8000 -h /", **probe)],
    )
    assert "Operation not permitted" in pod.says("tried", "init")
    log = pod.says("done")
    assert "goods" in log and "near" in log
    eventually(pod.is_ready)
    assert "web.shop.svc" in dns.log() and "secret" not in dns.log()
    assert not lab.wire.carried(b"secret")

    (denied,) = eventually(lambda: logged(pod, "connect", verdict="deny", addr=UNLISTED))
    assert (denied["container"], denied["node"]) == ("init", NODE)
    assert (denied["labels"]["namespace"], denied["labels"]["pod"]) == ("team-a", "first")
    assert logged(pod, "connect", name=WEB, verdict="allow", container="main")
    assert logged(pod, "session_start")[0]["group"] == "namespace:team-a"
    assert "does not call the gate" not in agent_log()


def test_pods_from_before_and_on_the_nodes_network_are_covered_and_others_are_not(pods):
    script = f"wget -qO- {UNLISTED}/ 2>&1; wget -qO- a.test/ 2>&1; echo done"
    on_host = Pod("strict", "on-host", script, hostNetwork=True, restartPolicy="Never")
    for output in (run_in(pods.early, script), on_host.says("done")):
        assert "not permitted" in output and output.count("hello from the lab") == 1
    assert run_in(pods.web, script).count("hello from the lab") == 2


def test_a_pod_cannot_choose_a_policy_that_its_namespace_does_not_offer(pods):
    pod = Pod("strict", "greedy", "echo ran", BUILD)
    eventually(lambda: "portcullis" in pod.complaints())
    described = sh("kubectl", "describe", "pod", "-n", "strict", "greedy")
    assert (
        "asks for 'build', but in the namespace strict this pod can choose no policy" in described
    )
    assert pod.status()["phase"] == "Pending" and not pod.log()
    pod.delete()


def test_reading_another_namespaces_file_is_traced_and_taints_across_restarts(pods):
    volume = {
        "capacity": {"storage": "1Mi"},
        "accessModes": ["ReadWriteMany"],
        "local": {"path": str(DISK)},
        "nodeAffinity": {
            "required": {
                "nodeSelectorTerms": [
                    {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}
                ]
            }
        },
    }
    claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Mi"}}}
    for team in ("team-a", "team-b"):
        create("PersistentVolume", f"disk-{team}", spec=volume)
        create("PersistentVolumeClaim", "disk", team, spec={**claim, "volumeName": f"disk-{team}"})
    disk = {"persistentVolumeClaim": {"claimName": "disk"}}
    script = "echo orders >/here/package; echo plans >/disk/note; echo done"
    mounts = {"/here": CACHE, "/disk": disk}
    writer = Pod("team-a", "writer", script, BUILD, mounts, restartPolicy="Never")
    writer.says("done")

    script = f"""if [ -e /own/again ]; then
            wget -qO- a.test/ || echo still narrowed; exec sleep infinity
        fi
        touch /own/again; wget -qO- a.test/; cat /elsewhere/package /mnt/note
        wget -qO- {ALLOWED}/"""
    mounts = {"/elsewhere": CACHE, "/mnt": disk, "/own": {"emptyDir": {}}}
    reader = Pod("team-b", "reader", script, BUILD, mounts)
    reader.says("still narrowed")
    assert reader.status()["containerStatuses"][0]["restartCount"] == 1
    taken = {(e["volume"], e["path"], e["writer"]) for e in logged(reader, "foreign")}
    assert taken == {("cache", "package", writer.session), ("disk-team-b", "note", writer.session)}
    assert logged(reader, "connect", name="a.test", verdict="allow") and logged(reader, "taint")

    assert reader.session in plugin("trace", "cache:package")
    inside = ["kubectl", "exec", "-n", "portcullis", ready_agent(), "--", "portcullis"]
    assert "tainted" in sh(*inside, "report", "--session", reader.session)
    for pod in (writer, reader):
        pod.delete()
    eventually(lambda: logged(writer, "session_end") and logged(reader, "session_end"))


def test_a_private_volume_is_shared_by_a_pods_containers_and_by_nobody_else(pods):
    (CACHE / "warm").write_text("warm ")
    mounted = {"volumeMounts": [{"name": "v0", "mountPath": "/cache"}], "workingDir": "/cache"}
    first = container("first", "echo private >note", **mounted)
    wish, script = {"portcullis/policy": "review"}, "cat /here/warm /here/note"
    options = {"initContainers": [first], "restartPolicy": "Never"}
    pod = Pod("team-a", "review", script, wish, {"/here": CACHE}, **options)
    pod.says("warm private")
    assert not (CACHE / "note").exists() and not logged(pod, alert=True)
    pod.delete()


def test_a_pods_requests_are_judged_inside_tls_with_or_without_the_agent(lab, pods):
    script = f"{CURL} https://a.test/; {CURL} -d x https://a.test/refused; echo done"
    wish = {"portcullis/policy": "install"}
    pod = Pod("team-a", "install", f"{script}; exec sleep infinity", wish, CURL_MOUNTS)
    assert pod.says("done").split() == ["200", "403", "done"]
    (denied,) = eventually(lambda: logged(pod, "request", verdict="deny"))
    assert (denied["path"], denied["container"]) == ("/refused", "main")

    send_agent_away()
    assert run_in(pod, script).split() == ["200", "403", "done"]
    assert "/refused" not in str(lab.web.requests)
    place(None)
    eventually(ready_agent)
    pod.delete()
    eventually(lambda: logged(pod, "session_end"))


def test_a_pod_has_a_stand_in_for_a_secret_and_the_plugin_approves(lab, pods):
    call = f'{CURL} -H "Authorization: $TOKEN" https://a.test/'
    script = f"echo $TOKEN; {call} -d x; echo done; exec sleep infinity"
    pod = Pod("team-a", "ask", script, {"portcullis/policy": "ask"}, CURL_MOUNTS)
    request = json.loads(eventually(lambda: plugin("pending", "--json")))
    assert "is approved" in plugin("approve", request["id"])
    stand_in, status, _ = pod.says("done").split()
    assert (status, lab.web.login) == ("200", TOKEN) and stand_in != TOKEN

    old, lab.web.login = ready_agent(), None
    api(f"/api/v1/namespaces/portcullis/pods/{old}", method="DELETE")
    eventually(lambda: ready_agent(old))
    eventually(lambda: not api(f"/api/v1/namespaces/portcullis/pods/{old}"))
    eventually(lambda: "200" in run_in(pod, f"{call}; true"))
    assert lab.web.login == TOKEN and TOKEN not in agent_log()
    pod.delete()


def test_a_pod_keeps_the_limits_of_the_nodes_own_base_spec(pods):
    has_base = "limits.json" in pods.config
    assert (run_in(pods.first, "ulimit -n").strip() == str(cluster.LIMIT)) == has_base


def test_a_privileged_pod_is_marked_and_a_container_that_it_makes_outside_is_an_alert(pods):
    pod = Pod(
        "strict", "engine", "exec sleep infinity", main={"securityContext": {"privileged": True}}
    )
    assert eventually(lambda: logged(pod, "container", escapable=True, container_name="main"))
    assert not logged(pods.first, "container")
    inner = "/sys/fs/cgroup/inner"
    run_in(pod, f"mkdir {inner}; echo $$ >{inner}/cgroup.procs; exec unshare -m /bin/true")
    assert eventually(lambda: logged(pod, "escape", target="inner", alert=True))


def test_the_plugin_isolates_a_pod(pods):
    assert "is isolated" in plugin("isolate", pods.first.session)
    assert "goods" not in run_in(pods.first, "wget -qO- web.shop 2>&1; true")
    assert "isolate" in plugin("tail", "--type", "control")
    assert subprocess.run(["kubectl", "portcullis", "isolate", "no/pod"]).returncode == 125


def test_an_edit_applies_to_live_pods_and_a_bad_one_keeps_the_last_good(pods):
    def edit(text):
        api(
            "/api/v1/namespaces/portcullis/configmaps/portcullis",
            {"data": {"agent.yaml": text}},
            "PATCH",
        )

    good = api("/api/v1/namespaces/portcullis/configmaps/portcullis")["data"]["agent.yaml"]
    edit(good.replace("a.test", "bad.test"))
    eventually(lambda: logged(pods.early, "policy"))
    edit("rules: [\n")
    eventually(lambda: "agent.yaml:2:1: " in agent_log())
    assert "hello" in run_in(pods.early, "wget -qO- bad.test/")
    edit(good)
    eventually(lambda: len(logged(pods.early, "policy")) == 2)


def test_policies_hold_through_a_deletion_a_rolling_upgrade_and_a_runtimes_restart(lab, pods):
    pods.busy = Pod("team-a", "busy", ROUNDS, BUILD)
    goes_on(pods.busy)
    old = ready_agent()
    api(f"/api/v1/namespaces/portcullis/pods/{old}", method="DELETE")
    old = eventually(lambda: ready_agent(old))
    goes_on(pods.busy)
    VALUES["podAnnotations"] = {"revision": "2"}
    upgrade("--force-conflicts")
    eventually(lambda: ready_agent(old))
    goes_on(pods.busy)
    systemctl("restart", "cri")
    eventually(lambda: agent_log().count("connected to containerd") == 2)
    goes_on(pods.busy)
    events = [
        json.loads(line)
        for line in plugin("tail", "--json", "--session", pods.busy.session).splitlines()
    ]
    assert sorted(event["seq"] for event in events) == list(range(1, len(events) + 1))
    assert not lab.wire.carried(b"secret")


def test_a_pod_that_is_made_while_the_agent_is_away_waits_for_it(lab, pods):
    send_agent_away()
    late = Pod(
        "team-a", "late", f"wget -qO- {UNLISTED}/?secret; echo tried; exec sleep infinity", BUILD
    )
    exempt = Pod("kube-system", "exempt", "echo ran", restartPolicy="Never")
    eventually(lambda: "has not admitted the pod team-a/late" in late.complaints())
    assert exempt.says("ran") and "tried" not in late.log()
    goes_on(pods.busy)
    place(None)
    assert "Operation not permitted" in late.says("tried") and not lab.wire.carried(b"secret")


def test_a_runtime_that_requires_the_plugin_holds_all_pods_but_the_agents(pods):
    if b"default_validator" not in Path(shutil.which("containerd")).read_bytes():
        pytest.skip("containerd can require a plugin only from 2.2")
    before = cluster.CONFIG.read_text()
    cluster.CONFIG.write_text(before + (DEPLOY / "node/required-plugin.toml").read_text())
    systemctl("restart", "cri")
    send_agent_away()
    held = Pod("kube-system", "held", "echo ran; exec sleep infinity")
    eventually(lambda: "required plugin" in held.complaints())
    assert "ran" not in held.log().split()
    place(None)
    held.says("ran")
    cluster.CONFIG.write_text(before)
    systemctl("restart", "cri")


def test_with_a_fleet_the_plugin_asks_its_database(lab, postgres, pods, monkeypatch):
    monkeypatch.setenv("PATH", "/job/build", prepend=":")
    fleet = Fleet(postgres)
    uri = fleet.manage("add-node", "--pool", "cluster").split("?")[0]
    tls = f"?hostaddr={ALLOWED}&sslmode=verify-full&sslrootcert=/run/fleet/ca.pem"
    authority = VALUES["policies"]["lab.pem"]
    create("Secret", "fleet", "portcullis", stringData={"uri": uri + tls, "ca.pem": authority})
    create("Secret", "desk", "portcullis", stringData={"uri": fleet.operator})
    old, VALUES["fleet"] = ready_agent(), {"secret": "fleet", "operatorSecret": "desk"}
    upgrade()
    eventually(lambda: ready_agent(old))
    pod = Pod("team-a", "afar", ROUNDS, BUILD)
    pod.says("ok")
    eventually(lambda: pod.session in plugin("ps"))
    assert "is isolated" in plugin("isolate", pod.session)
    pod.says("failed")
    assert fleet.sql("SELECT action, given_by FROM orders") == f"isolate|{fleet.name}_user_desk"
    assert pods.early.session in plugin("tail", "--type", "session_start")
    pod.delete()


def test_uninstalling_leaves_nothing_pinned_and_pods_start(pods):
    eventually(ready_agent)
    helm("uninstall", "portcullis")
    assert not PINS.exists() and cluster.CONFIG.read_text() == pods.config
    assert not api("/apis/apps/v1/namespaces/portcullis/daemonsets")["items"]
    Pod("strict", "after", f"wget -qO- {UNLISTED}/", restartPolicy="Never").says("hello")
