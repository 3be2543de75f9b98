# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""What is under deploy/kubernetes, as far as that goes without a cluster."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from harness import portcullis
from lab.lab import BUILD
from lab.system import sh

TOP = Path(__file__).parents[2]
DEPLOY = TOP / "deploy/kubernetes"

pytestmark = pytest.mark.heavy


def render(**values):
    Path("values.json").write_text(json.dumps(values))
    words = ["template", "own", DEPLOY / "chart", "-n", "agents", "--kube-version", "1.34.0"]
    return list(filter(None, yaml.safe_load_all(sh("helm", *words, "-f", "values.json"))))


def the(kind, objects):
    return next(
        each for each in objects if each["kind"] == kind and each["metadata"]["name"] == "own"
    )


def test_the_chart_passes_its_linter_and_the_manifests_are_generated_from_it():
    sh("helm", "lint", "--strict", "--kube-version", "1.34.0", DEPLOY / "chart")
    sh(DEPLOY / "render-manifests", "fresh")
    sh("diff", "-ru", DEPLOY / "manifests", "fresh")
    version = yaml.safe_load((DEPLOY / "chart/Chart.yaml").read_text())["appVersion"]
    assert portcullis("--version").stdout.split()[1] == version


@pytest.mark.parametrize(
    "values",
    [
        {},
        {"podMonitor": {"enabled": True}},
        {
            "config": {
                "volumes": [{"path": "pv:*", "foreign": "alert"}],
                "rules": [{"namespace": "a", "policy": "p.yaml", "choices": {"q": "q.yaml"}}],
            },
            "policies": {"p.yaml": {"volumes": ["pv:*"]}, "q.yaml": "include: [p.yaml]\n"},
        },
        "kubernetes.md",
    ],
)
def test_the_agent_accepts_the_config_that_the_chart_writes(values):
    if isinstance(values, str):
        page = (TOP / "docs" / values).read_text()
        values = yaml.safe_load(re.search(r"```yaml\n(config:.*?)```", page, re.S)[1])
    for name, text in the("ConfigMap", render(**values))["data"].items():
        Path(name).write_text(text)
    checked = portcullis("agent", "--check", "--config", "agent.yaml")
    assert checked.stdout == "valid\n", checked.stderr


@pytest.mark.parametrize(
    "values", [{"port": 80}, {"exemptNamespace": []}, {"config": {"rules": [{"namspace": "a"}]}}]
)
def test_the_schema_refuses_mistakes(values):
    with pytest.raises(RuntimeError, match="schema"):
        render(**values)


@pytest.mark.parametrize("rule", [{"policy": "nope.yaml"}, {"choices": {"a": "nope.yaml"}}])
def test_a_policy_that_the_values_lack_is_refused(rule):
    with pytest.raises(RuntimeError, match="names the policy nope.yaml"):
        render(config={"rules": [{"namespace": "a", **rule}]})


def test_only_the_container_that_takes_a_taint_off_can_call_the_api_server():
    placement = {"affinity": {"nodeAffinity": {}}, "podLabels": {"team": "ci"}}
    pod = the("DaemonSet", render(node={"startupTaint": "a.test/b"}, **placement))["spec"][
        "template"
    ]
    containers = pod["spec"]["initContainers"] + pod["spec"]["containers"]
    assert [each["name"] for each in containers if "serviceaccount" in str(each)] == ["untaint"]
    assert pod["metadata"]["labels"]["team"] == "ci" and pod["spec"]["affinity"]
    assert "ClusterRole" not in {each["kind"] for each in render()}


def test_the_agent_is_not_privileged_and_its_own_namespace_is_always_exempt():
    pod = the("DaemonSet", render(exemptNamespaces=[]))["spec"]["template"]["spec"]
    (gate,), (agent,) = pod["initContainers"], pod["containers"]
    assert gate["command"][-1] == "agents" and "--exempt=agents" in agent["command"]
    assert "privileged" not in agent["securityContext"] and not pod["automountServiceAccountToken"]
    source = (TOP / "user/agent/privileges.c").read_text()
    assert all(f"CAP_{name}," in source for name in agent["securityContext"]["capabilities"]["add"])


def test_a_secret_for_credentials_is_mounted_in_the_agent_alone():
    pod = the("DaemonSet", render(credentials=["tokens"]))["spec"]["template"]["spec"]
    (gate,), (agent,) = pod["initContainers"], pod["containers"]
    volume, mount = pod["volumes"][-1], agent["volumeMounts"][-1]
    assert volume["secret"] == {"secretName": "tokens", "defaultMode": 0o400, "optional": True}
    assert (mount["name"], mount["mountPath"]) == (volume["name"], "/run/credentials/tokens")
    assert mount not in gate["volumeMounts"]


def test_the_nodes_get_their_uri_from_a_secret_and_never_the_operators():
    pod = the("DaemonSet", render(fleet={"secret": "pool", "operatorSecret": "desk"}))["spec"]
    variables = {each["name"]: each for each in pod["template"]["spec"]["containers"][0]["env"]}
    assert variables["PORTCULLIS_FLEET"]["valueFrom"]["secretKeyRef"] == {
        "name": "pool",
        "key": "uri",
    }
    assert "desk" not in json.dumps(pod)
    with pytest.raises(RuntimeError, match="another Secret"):
        render(fleet={"secret": "one", "operatorSecret": "one"})


def test_the_alerts_are_valid_and_about_metrics_that_exist():
    objects = render(alerts={"enabled": True}, podMonitor={"enabled": True})
    rules = json.dumps(the("PrometheusRule", objects)["spec"])
    Path("rules.yaml").write_text(rules)
    sh("promtool", "check", "rules", "rules.yaml")
    source = (TOP / "user/agent/metrics.c").read_text()
    assert all(f'"{name}"' in source for name in re.findall(r"portcullis_(\w+)", rules))
    assert the("PodMonitor", objects)["spec"]["podMetricsEndpoints"] == [{"port": "metrics"}]


def test_the_image_holds_all_that_its_programs_need():
    sh(DEPLOY / "fill-root", BUILD, "root")
    sh(DEPLOY / "pack-image", "root", "example.com/image:1", "image.tar")
    os.mkdir("again")
    sh("sh", "-c", "tar -xOf image.tar layer.tar | tar -xC again")
    said = sh("chroot", "again", "sh", "-c", "portcullis --version && curl --version")
    assert said.startswith(portcullis("--version").stdout)
    shutil.copy(BUILD / "portcullis-gateway", "again")  # as portcullis has it built in
    assert "BEGIN CERT" in sh(
        "chroot", "again", "/portcullis-gateway", "authority", "a", "DNS:a.test"
    )
    assert "BEGIN CERT" in Path("again/etc/ssl/certs/ca-certificates.crt").read_text()
    with_libpq = ["env", "PORTCULLIS_FLEET=postgresql://?bad=1", "portcullis", "ps", "--fleet"]
    assert (
        b"unknown setting"
        in subprocess.run(["chroot", "again", *with_libpq], capture_output=True).stderr
    )
    assert "llhttp" in Path("again/usr/share/doc/portcullis/NOTICE").read_text()
    cleanup = subprocess.run(["chroot", "again", "portcullis-cleanup"], capture_output=True)
    assert cleanup.returncode == 125 and b"usage" in cleanup.stderr
