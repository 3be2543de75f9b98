# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Real clients reach an inspected host over TLS with no flag, and trust what they did before."""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from attached import Cgroup, policy_file, reload
from harness import Run, run, stored
from inspected import network
from lab import forge, packages, system
from lab.packages import HOST
from lab.system import sh

pytestmark = pytest.mark.heavy

SOURCES = Path(__file__).parents[1] / "lab/clients"
SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
OTHER = "bad.test"  # allowed, and not inspected
NOBODY = 65534
BUNDLE_VARIABLES = "SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO".split()
BUNDLE_VARIABLES += "CARGO_HTTP_CAINFO NODE_EXTRA_CA_CERTS PIP_CERT".split()

# Each has a preset, and a script that fails unless it has fetched from $HOST or below $URL.
HELLO = "| grep -q hello"
CLIENTS = {
    "curl": ("read-only", f"curl -sS https://$HOST/ {HELLO}"),
    "git": ("git-fetch", f"git clone -q https://{forge.LOGIN}@$HOST:{forge.PORT}/tiny.git"),
    "npm": ("npm-install", "echo {} >package.json; npm i --fetch-retries=0 --registry $URL/ tiny"),
    "pip": ("pip-install", f"{sys.executable} -m pip download --retries 0 -i $URL/simple tiny"),
    "cargo": (
        "read-only",
        """export CARGO_REGISTRIES_LAB_INDEX=sparse+$URL/ CARGO_NET_RETRY=0
        cargo new -q --vcs none --lib app; cd app; cargo add --registry lab toy; cargo fetch""",
    ),
    "apt": (
        "read-only",
        """mkdir -p etc lists/partial; echo "deb [trusted=yes] $URL ./" >etc/sources.list
        set -- -oDir::Etc=$PWD/etc -oDir::State::lists=$PWD/lists -oDir::Cache=$PWD \\
            -oDir::State::status=/dev/null -oAcquire::Retries=0
        apt-get "$@" update --error-on=any; apt-get "$@" download tiny""",
    ),
    "go": ("read-only", f"fetch https://$HOST/ {HELLO}"),
    "node": (
        "read-only",
        f"""node -e 'fetch("https://'$HOST'/").then(r => r.text()).then(console.log)' {HELLO}""",
    ),
    "urllib": (
        "read-only",
        f"""{sys.executable} -c 'import urllib.request as u; u.urlopen("https://'$HOST'/")'""",
    ),
    "requests": (
        "read-only",
        f"""{sys.executable} -c 'import requests; assert requests.get("https://'$HOST'/").ok'""",
    ),
    "java": ("read-only", f"java -cp $TOOLS Fetch https://$HOST/ {HELLO}"),
}


@pytest.fixture(scope="module")
def tools(whole_lab):
    """A directory with what the clients need, which every user can reach."""
    made = Path(tempfile.mkdtemp(dir=whole_lab.dir))
    made.chmod(0o755)
    sh("go", "build", "-o", made / "fetch", SOURCES / "fetch.go")
    sh("javac", "-d", made, SOURCES / "Fetch.java")
    sh("openssl", "x509", "-in", whole_lab.certificate, "-out", made / "lab.pem")
    (made / "system.pem").write_text(SYSTEM_BUNDLE.read_text() + (made / "lab.pem").read_text())
    keytool = ["keytool", "-importcert", "-noprompt", "-file", made / "lab.pem", "-keystore"]
    sh(*keytool, made / "own.jks", "-storetype", "JKS", "-storepass", "sesame")
    # As JDK 18 and later have it.
    plain = [f"-J-Dkeystore.pkcs12.{name}Algorithm=NONE" for name in ("certProtection", "mac")]
    sh(*keytool, made / "cacerts", "-storetype", "PKCS12", *plain)
    with system.mounted(
        sh("rustc", "--print", "sysroot").strip(), made / "rust", "", system.MS_BIND
    ):
        yield made


@pytest.fixture(scope="module")
def published(whole_lab):
    """A package of each kind, in a directory of the web server, and a repository."""
    www = Path(tempfile.mkdtemp(dir=whole_lab.dir / "www"))
    (www / "simple").mkdir()
    packages.publish_npm(www, "tiny")
    packages.publish_wheel(www / "simple", "tiny")
    packages.publish_crate(www, "toy", "https")
    packages.publish_deb(www, "tiny")
    whole_lab.publish_repository()
    sh(
        "git",
        "clone",
        "--bare",
        whole_lab.dir / "project",
        forge.repositories(whole_lab) / "tiny.git",
    )
    return www


@pytest.fixture
def bare(tools):
    """An environment that names no CA."""
    path = f"{tools}:{tools}/rust/bin:{os.environ['PATH']}"
    state = os.environ["PORTCULLIS_STATE_DIR"]
    own = {"PATH": path, "PORTCULLIS_STATE_DIR": state, "TOOLS": str(tools)}
    no_configs = {"PIP_CONFIG_FILE": "/dev/null", "NPM_CONFIG_GLOBALCONFIG": "/dev/null"}
    return {**own, **no_configs, "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


@pytest.fixture
def trusted_by_system(tools):
    """The machine's own bundle and keystore have the lab's CA."""
    keystore = Path(shutil.which("java")).resolve().parents[1] / "lib/security/cacerts"
    with contextlib.ExitStack() as stack:
        for source, target in (("system.pem", SYSTEM_BUNDLE), ("cacerts", keystore.resolve())):
            system.mount(tools / source, target, flags=system.MS_BIND)
            stack.callback(system.unmount, target)
        yield


def naming_the_ca(tools):
    store = f"-Djavax.net.ssl.trustStore={tools}/own.jks -Djavax.net.ssl.trustStorePassword=sesame"
    return {**dict.fromkeys(BUNDLE_VARIABLES, f"{tools}/lab.pem"), "JAVA_TOOL_OPTIONS": store}


def script_for(client, www, hosts=(HOST, OTHER)):
    """It works in a new home for each host."""
    os.chmod(".", 0o777)
    return f"""set -e; for HOST in {" ".join(hosts)}; do (
        URL=https://$HOST/{www.name}; mkdir $HOST; cd $HOST; export HOME=$PWD
        {CLIENTS[client][1]}
    ) done"""


def one_after_another(clients, www):
    return "\n".join(f"(mkdir {c}; cd {c}; {script_for(c, www, [HOST])})" for c in clients)


def variables_of(session):
    lines = Path(f"/run/portcullis-ca/{session.id}/environment").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines)


def policy_for(client):
    return {"allow": [{"host": f"{HOST}:*", "http": {"preset": CLIENTS[client][0]}}, f"{OTHER}:*"]}


def only_one_was_read(session):
    seen = {(event["name"], event["verdict"]) for event in session.events("request")}
    return seen == {(HOST, "allow")}


def hosts_for(client):
    """Node has its CAs compiled in, so the system's do not make it trust the lab."""
    return (HOST,) if client in ("node", "npm") else (HOST, OTHER)


@pytest.mark.parametrize("client", CLIENTS)
def test_as_root_with_no_variable_set(client, published, bare, trusted_by_system):
    script = script_for(client, published, hosts_for(client))
    done = run(script, popen={"env": bare}, **policy_for(client))
    assert done.status == 0, done.stderr
    assert only_one_was_read(done) and "JAVA_TOOL_OPTIONS" not in done.stderr


@pytest.mark.parametrize("client", CLIENTS)
def test_as_a_user_whose_variables_name_a_ca(client, published, bare, tools):
    """With no APT_CONFIG, apt goes by the system's bundle, which gets the others' CAs."""
    options = {"popen": {"env": {**bare, **naming_the_ca(tools)}}, **policy_for(client)}
    done = run(script_for(client, published), "--user", NOBODY, **options)
    assert done.status == 0, done.stderr
    assert only_one_was_read(done)


@pytest.mark.parametrize("client", CLIENTS)
def test_as_a_user_with_only_the_file_of_variables(client, published, bare, trusted_by_system):
    group = Cgroup()
    words = ["portcullis", "attach", "--cgroup", group.cgroup, "--policy"]
    group.id = sh(*words, policy_file(**policy_for(client)), env=bare).strip()
    env = {**bare, **variables_of(group)}
    script = script_for(client, published, hosts_for(client))
    group(lambda: sh("sh", "-c", script, env=env, user=NOBODY))
    group.detach()
    assert only_one_was_read(group)


def test_a_run_in_a_job_leads_java_and_apt_on_from_the_jobs_files(published, bare):
    outer = Cgroup().attach(**network("log", "a.test", f"{HOST}:*"))
    policy = policy_file(**network("log", HOST))
    words = ["portcullis", "run", "--name", "inner", "--policy", policy, "sh", "-ec"]
    outer(
        lambda: sh(
            *words,
            one_after_another(["java", "apt"], published),
            env={**bare, **variables_of(outer)},
        )
    )
    assert {e["comm"] for e in stored("--session", "inner", "--type", "request")} == {
        "java",
        "https",
    }


def test_git_fetch_refuses_a_push_that_the_server_would_take(lab, published):
    def push(http):
        script = f"""set -e; cd $(mktemp -dp .)
            git clone -q https://{forge.LOGIN}@{HOST}:{forge.PORT}/tiny.git .
            git push origin HEAD:refs/heads/pushed"""
        done = run(script, **network(http, f"{HOST}:*"))
        return done, (forge.repositories(lab) / "tiny.git/refs/heads/pushed").exists()

    refused, has_arrived = push({"preset": "git-fetch"})
    assert refused.status != 0 and "403" in refused.stderr and not has_arrived
    assert [e["path"] for e in refused.events("request", verdict="deny")] == [
        "/tiny.git/git-receive-pack"
    ]
    assert push("log")[1]


def test_a_ca_in_gits_own_config_or_in_a_directory_is_still_trusted(lab, published, bare, tools):
    os.mkdir("hashed")
    shutil.copy(tools / "lab.pem", "hashed")
    sh("openssl", "rehash", "hashed")
    script = f"git -c http.sslCAInfo={tools}/lab.pem ls-remote https://{OTHER}/project.git"
    assert run(script, popen={"env": bare}, **policy_for("git")).status == 0
    env = {**bare, "SSL_CERT_DIR": os.path.abspath("hashed")}
    script = f"CURL_CA_BUNDLE=$SSL_CERT_FILE curl -sS https://{OTHER}/"
    assert "hello" in run(script, popen={"env": env}, **policy_for("curl")).stdout


@pytest.mark.parametrize("inspected_before", [False, True])
def test_after_a_reload_that_adds_a_host_new_processes_trust_it(
    published, bare, tools, inspected_before
):
    clients = ["curl", "git", "apt", "go", "urllib", "requests", "java", "node"]
    env = {**bare, "NODE_EXTRA_CA_CERTS": f"{tools}/lab.pem"}
    first = [{"host": "a.test", "http": "log"}] * inspected_before
    script = f"set -e; echo; read _; {one_after_another(clients, published)}"
    session = Run(script, popen={"env": env}, allow=[*first, OTHER])
    session.readline()
    session.id = session.name
    before = SYSTEM_BUNDLE.read_bytes(), (tools / "lab.pem").read_bytes()
    assert "new CA" in reload(session, **network("log", f"{HOST}:*", *first)).stderr
    assert (SYSTEM_BUNDLE.read_bytes(), (tools / "lab.pem").read_bytes()) == before
    session.tell()
    assert session.finish().status == 0, session.stderr
    assert only_one_was_read(session)
