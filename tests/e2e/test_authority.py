# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A session's CA: what it can vouch for, who can have its key, and when it goes."""

import json
import os
import signal
import ssl
import subprocess
from errno import EACCES, ENOENT
from pathlib import Path

import pytest
from agent import Agent, write_config
from attached import Cgroup
from harness import attempt, portcullis, run
from inspected import Inspected, gateways, network
from lab import system
from lab.lab import ALLOWED, BUILD
from lab.system import sh, wait_for
from pins import keepers, listed, pin_dir
from upgrade import previous_build

CA_ROOT = Path("/run/portcullis-ca")


def plans_of(session):
    return Path(os.environ["PORTCULLIS_STATE_DIR"], "gateways", session.id, "plans")


def verify(ca, leaf):
    words = ["openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", ca, leaf]
    return subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def fetches(group):
    words = ["curl", "-sS", "--cacert", CA_ROOT / group.id / "ca.pem", "https://a.test/"]
    return group(lambda: subprocess.run(words, capture_output=True).returncode) == 0


def is_gone(session):
    places = (CA_ROOT / session.id, plans_of(session).parent)
    return not gateways(session.id) and not any(place.exists() for place in places)


def test_its_certificates_pass_strict_checks_and_its_key_can_sign_for_no_other_name():
    def leaf_of():
        with session.secure(port=443) as sock:
            return ssl.DER_cert_to_PEM_cert(sock.getpeercert(True))

    session = Inspected()
    Path("leaf").write_text(session(leaf_of))
    assert verify(session.ca, "leaf") == "leaf: OK\n"

    (authority,) = json.loads(plans_of(session).read_text())["authorities"]
    Path("key").write_text(authority["pem"])
    for name, outcome in [
        ("DNS:a.test", "OK"),
        ("DNS:bad.test", "permitted subtree violation"),
        ("DNS:aa.test", "permitted subtree violation"),
        (f"IP:{ALLOWED}", "excluded subtree violation"),
    ]:
        extensions = [f"subjectAltName={name}", "basicConstraints=CA:FALSE"]
        words = "openssl req -x509 -key key -CA key -subj /O=made -out made".split()
        sh(*words, *(f"-addext={each}" for each in extensions))
        assert outcome in verify(session.ca, "made")


def test_the_key_is_out_of_reach_and_the_machines_trust_is_untouched():
    def trust():
        return {path: path.read_bytes() for path in Path("/etc/ssl").rglob("*") if path.is_file()}

    before = trust()
    session = Inspected()
    assert trust() == before and "PRIVATE KEY" in plans_of(session).read_text()
    assert session.inside(attempt, plans_of(session).read_text) in (ENOENT, EACCES)
    assert plans_of(session).stat().st_mode & 0o077 == 0
    # The lab's variables name a file that has a key too.
    assert not any(b"PRIVATE KEY" in file.read_bytes() for file in session.ca.parent.iterdir())
    session.finish()
    assert trust() == before and is_gone(session)


@pytest.mark.heavy
def test_where_the_gateway_cannot_run_no_session_starts_and_doctor_says_why():
    def doctors_check():
        report = json.loads(sh("portcullis", "doctor", "--json"))
        return next(check for check in report["checks"] if check["name"] == "gateway")

    gateway = sh("ldd", BUILD / "portcullis-gateway").split()
    library = Path(next(word for word in gateway if "/libnghttp2" in word)).resolve()
    left = set(CA_ROOT.glob("*"))
    system.mount("/dev/null", library, flags=system.MS_BIND)
    try:
        refused, plain = run("echo ran", **network()), run("echo ran", allow=["a.test"])
        check = doctors_check()
    finally:
        system.unmount(library)
    assert (refused.status, refused.stdout, plain.stdout) == (125, "", "ran\n")
    assert (
        "libnghttp2" in refused.stderr and "libnghttp2" in check["detail"] and doctors_check()["ok"]
    )
    assert not listed() and set(CA_ROOT.glob("*")) == left


@pytest.mark.heavy
def test_a_gateway_outlasts_the_agent_and_an_upgrade_and_goes_on_unload(own_instance):
    group = Cgroup()
    write_config(rules=[{"cgroup": group.path, "policy": {"network": network()}}])
    agent = Agent(previous_build("earlier"))
    group.id = wait_for(lambda: json.loads(sh("./earlier", "ps", "--json")))[0]["session_id"]
    (first,), version = gateways(group.id), os.readlink(pin_dir() / "version")
    assert fetches(group)
    agent.stop(signal.SIGKILL)
    assert fetches(group)

    agent = Agent()
    assert os.readlink(pin_dir() / "version") != version
    assert fetches(group) and gateways(group.id) == [first]
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: fetches(group))
    wait_for(lambda: len(group.events("request", status=200)) == 4)

    agent.stop()
    assert portcullis("unload", "--force").returncode == 0
    wait_for(lambda: is_gone(group) and not keepers())


@pytest.mark.heavy
def test_unload_clears_away_a_gateway_whose_store_is_lost(own_instance):
    group = Cgroup().attach(**network())
    for file in own_instance.glob("events.db*"):
        file.unlink()
    assert portcullis("unload", "--force").returncode == 0
    wait_for(lambda: is_gone(group))
