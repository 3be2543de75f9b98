# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""etcd, the control plane, kube-proxy, the kubelet, containerd and CoreDNS, as transient units."""

import json
import os
import shutil
import ssl
import time
import urllib.error
import urllib.request
from pathlib import Path

from host.machine import journal, systemctl
from lab.lab import CLIENT, RESOLVER
from lab import system
from lab.system import sh

TOOLS, DEPLOY, HOME = Path("/job/k8s"), Path("/job/deploy/kubernetes"), Path("/srv/cluster")
SUITE, DRIVER = os.environ.get("K8S_SETUP", ":").split(":")
SERVER, TOKEN = f"https://{CLIENT}:6443", "only-for-this-guest"
NODE, PODS, SERVICES, DNS = "node-1", "10.244.0.0/24", "10.96.0.0/24", "10.96.0.10"
CONFIG, LIMIT = Path("/etc/containerd/config.toml"), 4321
BUSYBOX = "registry.test/busybox:1"
PATIENCE = 600  # seconds; the guest is emulated, and may share its processors with other work


def eventually(condition, patience=PATIENCE):
    """Asks seldom, as everything shares two emulated processors."""
    deadline = time.monotonic() + patience
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never came true")
        time.sleep(1)
    return result


def api(path, body=None, method=None):
    """What the server answers, or None for 404."""
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(SERVER + path, data, headers, method=method)
    context = ssl.create_default_context(cafile=HOME / "cert.pem")
    try:
        with urllib.request.urlopen(request, timeout=PATIENCE, context=context) as reply:
            text = reply.read().decode()
            return json.loads(text) if "json" in reply.headers.get("Content-Type", "") else text
    except urllib.error.HTTPError as error:
        if error.code != 404:
            raise OSError(f"{path}: {error.code} {error.read().decode()}")


def answers(path):
    try:
        return api(path)
    except OSError:
        return None


def create(kind, name, namespace=None, labels=None, annotations=None, **keys):
    path = f"/api/v1/{f'namespaces/{namespace}/' if namespace else ''}{kind.lower()}s"
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return api(path, {"apiVersion": "v1", "kind": kind, "metadata": metadata, **keys})


def start(name, *command, properties=()):
    options = [f"--property={line}" for line in ("TasksMax=infinity", *properties)]
    environment = [f"--setenv=PATH={os.environ['PATH']}", "--setenv=GOGC=400"]
    sh(
        "systemd-run",
        "--unit",
        name,
        *options,
        *environment,
        shutil.which(command[0]),
        *command[1:],
    )


def write_credentials(knows_server=True):
    trust = (
        {"certificate-authority": f"{HOME}/cert.pem"}
        if knows_server
        else {"insecure-skip-tls-verify": True}
    )
    names = f"subjectAltName=IP:{CLIENT},IP:10.96.0.1,IP:127.0.0.1"
    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem".split()
    sh("openssl", "req", "-x509", *key, "-out", "cert.pem", "-subj", "/CN=test", "-addext", names)
    Path("tokens").write_text(f"{TOKEN},admin,1,system:masters\n")
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [
            {
                "name": "c",
                "cluster": {"server": SERVER, **trust},
            }
        ],
        "users": [{"name": "u", "user": {"token": TOKEN}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    Path("kubeconfig").write_text(json.dumps(config))
    Path("kubeconfig").chmod(0o600)
    os.environ["KUBECONFIG"] = f"{HOME}/kubeconfig"


def start_api_server():
    """As on GKE, a system priority needs a quota."""
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]}
    version = {"apiVersion": "apiserver.config.k8s.io/v1"}
    limits = {
        **version,
        "kind": "ResourceQuotaConfiguration",
        "limitedResources": [{"resource": "pods", "matchScopes": [scope]}],
    }
    plugins = [{"name": "ResourceQuota", "configuration": limits}]
    Path("admission.json").write_text(
        json.dumps({**version, "kind": "AdmissionConfiguration", "plugins": plugins})
    )
    start("etcd", "etcd", f"--data-dir={HOME}/etcd", "--unsafe-no-fsync", "--log-level=error")
    start(
        "apiserver",
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={CLIENT}",
        f"--service-cluster-ip-range={SERVICES}",
        f"--tls-cert-file={HOME}/cert.pem",
        f"--tls-private-key-file={HOME}/key.pem",
        f"--service-account-key-file={HOME}/cert.pem",
        f"--service-account-signing-key-file={HOME}/key.pem",
        "--service-account-issuer=https://cluster.test",
        f"--token-auth-file={HOME}/tokens",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        f"--admission-control-config-file={HOME}/admission.json",
        "--kubelet-preferred-address-types=InternalIP",
        "--enable-priority-and-fairness=false",
        properties=["Restart=always"],
    )


def configure_containerd(pods=PODS):
    """As a provider would: the older one with NRI off, and the newer one with a base spec."""
    Path("/etc/containerd").mkdir(exist_ok=True)
    Path("/etc/cni/net.d").mkdir(parents=True, exist_ok=True)
    for other in Path("/etc/cni/net.d").iterdir():
        other.unlink()
    bridge = {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "hairpinMode": True}
    bridge["ipam"] = {"type": "host-local", "subnet": pods}
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
    Path("/etc/cni/net.d/10.conflist").write_text(json.dumps(network))
    is_old = " 1." in sh("containerd", "--version").replace(" v", " ")
    cri = (
        '[plugins."io.containerd.grpc.v1.cri"'
        if is_old
        else "[plugins.'io.containerd.cri.v1.runtime'"
    )
    images = (
        f"{cri}]\nsandbox_image"
        if is_old
        else "[plugins.'io.containerd.cri.v1.images'.pinned_images]\nsandbox"
    )
    base = "" if is_old else '  base_runtime_spec = "/etc/containerd/limits.json"\n'
    CONFIG.write_text(
        f"version = {2 if is_old else 3}\n"
        + f'{images} = "registry.test/pause:1"\n'
        + f'{cri}.containerd.runtimes.runc]\n  runtime_type = "io.containerd.runc.v2"\n{base}'
        + f"{cri}.containerd.runtimes.runc.options]\n"
        + f"SystemdCgroup = {json.dumps(DRIVER == 'systemd')}\n"
        + f'{cri}.cni]\nbin_dir = "{TOOLS}/conda/lib/cni"\n'
        + '[plugins."io.containerd.nri.v1.nri"]\ndisable = true\n' * is_old
    )
    if not is_old:
        spec = json.loads(default_spec())
        spec["process"]["rlimits"] = [{"type": "RLIMIT_NOFILE", "hard": LIMIT, "soft": LIMIT}]
        del spec["linux"]["cgroupsPath"]
        Path("/etc/containerd/limits.json").write_text(json.dumps(spec))


def start_containerd():
    start("cri", "containerd", properties=["Delegate=yes", "KillMode=process", "Type=notify"])


def import_images():
    root = Path("busybox")
    (root / "usr/bin").mkdir(parents=True)
    (root / "bin").symlink_to("usr/bin")
    shutil.copy("/bin/busybox", root / "usr/bin")
    for name in set(sh("busybox", "--list").split()) - {"busybox"}:
        (root / "usr/bin" / name).symlink_to("busybox")
    (root / "usr/bin/pause").write_text("#!/bin/sh\nexec sleep infinity\n")
    (root / "usr/bin/pause").chmod(0o755)
    sh(DEPLOY / "pack-image", root, BUSYBOX, "busybox.tar", "sh")
    sh(DEPLOY / "pack-image", root, "registry.test/pause:1", "pause.tar", "pause")
    for image in ("busybox.tar", "pause.tar", "/job/packages/portcullis-image.tar"):
        sh("ctr", "-n", "k8s.io", "images", "import", "--local", image)


def start_kubelet(node, address, taints=()):
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": DRIVER,
        "clusterDNS": [DNS],
        "clusterDomain": "cluster.test",
        "tlsCertFile": f"{HOME}/cert.pem",
        "tlsPrivateKeyFile": f"{HOME}/key.pem",
        "registerWithTaints": [{"key": key, "effect": effect} for key, effect in taints],
        "failSwapOn": False,
        "localStorageCapacityIsolation": False,
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "syncFrequency": "10s",
    }
    Path("kubelet.json").write_text(json.dumps(kubelet))
    flags = [f"--kubeconfig={HOME}/kubeconfig", f"--hostname-override={node}"]
    start("kubelet", "kubelet", *flags, f"--config={HOME}/kubelet.json", f"--node-ip={address}")
    start("proxy", "kube-proxy", *flags, "--proxy-mode=nftables", "--conntrack-max-per-core=0")


def start_controllers():
    access, solo = f"--kubeconfig={HOME}/kubeconfig", ["--leader-elect=false", "--secure-port=0"]
    controllers = "daemonset,job,serviceaccount,root-ca-cert-publisher,endpointslice"
    controllers += ",persistentvolume-binder,garbagecollector,nodelifecycle,resourcequota"
    start("scheduler", "kube-scheduler", access, *solo)
    start(
        "controllers",
        "kube-controller-manager",
        access,
        *solo,
        f"--controllers={controllers}",
        f"--root-ca-file={HOME}/cert.pem",
        "--node-monitor-grace-period=1h",
    )


def start_dns():
    corefile = f". {{\n log\n kubernetes cluster.test\n forward . {RESOLVER}\n}}\n"
    (HOME / "Corefile").write_text(corefile)
    rule = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    account = {"kind": "ServiceAccount", "name": "default", "namespace": "kube-system"}
    binding = {"metadata": {"name": "dns"}, "roleRef": rule, "subjects": [account]}
    api("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
    ports = [{"name": p.lower(), "port": 53, "protocol": p} for p in ("UDP", "TCP")]
    spec = {"clusterIP": DNS, "selector": {"app": "dns"}, "ports": ports}
    create("Service", "dns", "kube-system", spec=spec)
    mounts = {"/coredns": TOOLS / "conda/bin/coredns", "/Corefile": HOME / "Corefile"}
    return Pod(
        "kube-system",
        "dns",
        "exec /coredns",
        labels={"app": "dns"},
        mounts=mounts,
        automountServiceAccountToken=True,
    )


def join_link(address):
    """The network between two guests."""
    sh("modprobe", "virtio_net")
    sh("ip", "address", "add", f"{address}/24", "dev", "eth0")
    sh("ip", "link", "set", "eth0", "up")


def prepare_machine():
    HOME.mkdir()
    os.chdir(HOME)
    paths = [TOOLS / SUITE / "usr/bin", TOOLS / "trixie/usr/bin", TOOLS / "conda/bin", DEPLOY]
    os.environ["PATH"] = ":".join([*map(str, paths), os.environ["PATH"]])
    sh("mount", "--make-rshared", "/")
    sh("modprobe", "br_netfilter")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


def bring_up(lab):
    prepare_machine()
    lab.ip(f"route add {SERVICES} dev lab0")
    with system.in_network(lab.server_network):
        lab.ip(f"route add {PODS} via {CLIENT}")
    write_credentials()
    start_api_server()
    configure_containerd()
    start_containerd()
    import_images()
    eventually(lambda: answers("/readyz"))
    start_controllers()
    start_kubelet(NODE, CLIENT)
    eventually(lambda: answers("/api/v1/namespaces/kube-system/serviceaccounts/default"))
    return start_dns()


def default_spec():
    """ctr wants a daemon for it, and the daemon wants the file."""
    Path("/etc/containerd/limits.json").write_text("{}")
    start_containerd()
    spec = sh("ctr", "oci", "spec")
    systemctl("stop", "cri")
    return spec


def add_namespace(name):
    create("Namespace", name)
    eventually(lambda: api(f"/api/v1/namespaces/{name}/serviceaccounts/default"))


def container(name, script, **keys):
    return {"name": name, "image": BUSYBOX, "command": ["sh", "-c", script], **keys}


class Pod:
    """Its container `main` runs the script. `mounts` leads to paths on the node, or volumes."""

    def __init__(
        self,
        namespace,
        name,
        script,
        labels=None,
        mounts=None,
        main=None,
        beside=(),
        annotations=None,
        **spec,
    ):
        self.namespace, self.name, self.session = namespace, name, f"{namespace}/{name}"
        self.path = f"/api/v1/namespaces/{namespace}/pods/{name}"
        volumes = [
            {"name": f"v{i}", **(s if isinstance(s, dict) else {"hostPath": {"path": str(s)}})}
            for i, s in enumerate((mounts or {}).values())
        ]
        points = [{"name": f"v{i}", "mountPath": path} for i, path in enumerate(mounts or {})]
        defaults = {"terminationGracePeriodSeconds": 0, "automountServiceAccountToken": False}
        first = container("main", script, volumeMounts=points, **(main or {}))
        spec = {**defaults, "containers": [first, *beside], "volumes": volumes, **spec}
        create("Pod", name, namespace, labels, annotations, spec=spec)

    def status(self):
        return api(self.path)["status"]

    def log(self, name="main"):
        return answers(f"{self.path}/log?container={name}") or ""

    def says(self, text, name="main"):
        """Waits for it, and returns the whole log."""
        return eventually(lambda: text in (log := self.log(name)) and log)

    def is_ready(self):
        conditions = self.status().get("conditions", [])
        return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)

    def complaints(self):
        """What `kubectl describe` shows under Events."""
        query = f"fieldSelector=involvedObject.name={self.name}"
        events = api(f"/api/v1/namespaces/{self.namespace}/events?{query}")["items"]
        return "\n".join(event["message"] for event in events)

    def delete(self):
        api(self.path, method="DELETE")


def diagnosis():
    pods = (answers("/api/v1/pods") or {"items": []})["items"]
    lines = [f"{pod['metadata']['name']}: {json.dumps(pod['status'])[-700:]}" for pod in pods]
    for event in (answers("/api/v1/events") or {"items": []})["items"]:
        if event["type"] != "Normal":
            lines.append(f"{event['involvedObject']['name']}: {event['message']}")
    for log in Path("/var/log/pods").glob("*/*/*.log"):
        said = [line for line in log.read_text().splitlines() if ' F {"v"' not in line]
        lines += [f"-- {log}", *said[-8:]]
    for unit in ("cri", "kubelet", "proxy", "apiserver", "controllers", "scheduler"):
        lines += [f"-- {unit}", *journal(unit).splitlines()[-6:]]
    return "\n".join(line[:900] for line in lines)
