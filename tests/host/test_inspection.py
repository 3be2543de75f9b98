# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Inspected hosts under the package's units, and under Docker and Podman."""

import os
import signal
from pathlib import Path

import pytest
from attached import Cgroup
from ci import READ_ONLY, THROUGH_GATEWAY, TRY_GATEWAY
from host.machine import IMAGE, SHARE, configure, docker, install, journal, link, make_image
from host.machine import package, service, systemctl, worker
from inspected import gateways, network
from lab.system import sh, wait_for
from pins import listed

pytestmark = pytest.mark.usefixtures("installed")

CA_ROOT = Path("/run/portcullis-ca")


def inspecting(**keys):
    return {"network": network(READ_ONLY, "a.test", "bad.test", **keys)}


def with_curl(lab):
    """An engine's options for a container that has the host's programs, and trusts the lab."""
    places = {"/usr": "/usr", "/usr/lib": "/lib", "/usr/lib64": "/lib64"}
    places[lab.certificate] = "/etc/ssl/certs/ca-certificates.crt"
    return [f"--volume={source}:{target}:ro" for source, target in places.items()]


def test_the_package_names_what_the_gateway_needs():
    assert {"libssl3", "libnghttp2-14"} <= {
        word.removesuffix("t64") for word in sh("dpkg-deb", "-f", package(), "Depends").split()
    }
    assert "llhttp" in Path("/usr/share/doc/portcullis/copyright").read_text()


def test_a_gateway_of_the_confined_agent_outlasts_it_and_is_started_again():
    def fetch():
        file = CA_ROOT / session / "environment"
        return group(sh, "env", *file.read_text().splitlines(), "sh", "-c", f"{script} || true")

    script = TRY_GATEWAY.replace(" https://bad.test/", " https://a.test/")
    group = Cgroup()
    configure({}, rules=[{"cgroup": group.path, "policy": inspecting()}])
    systemctl("reload", "portcullis")
    session = wait_for(lambda: listed().get(group.name))["session_id"]
    assert fetch() == THROUGH_GATEWAY, journal("portcullis")
    (first,) = gateways(session)
    status = Path(f"/proc/{first}/status").read_text()
    assert "CapPrm:\t0000000000000000" in status

    install()  # which restarts the agent
    assert fetch() == THROUGH_GATEWAY and gateways(session) == [first]
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: fetch() == THROUGH_GATEWAY)
    group.remove()
    wait_for(lambda: not gateways(session) and not (CA_ROOT / session).exists())


def test_the_drop_in_has_a_service_trust_its_gateway_and_its_own_ca_at_every_start(lab):
    configure({}, rules=[{"cgroup": "/system.slice/fetch*", "policy": inspecting()}])
    Path("script").write_text(TRY_GATEWAY)
    service(
        "fetch",
        "Type=oneshot",
        "RemainAfterExit=yes",
        "User=nobody",
        "ProtectSystem=strict",
        f"Environment=CURL_CA_BUNDLE={lab.certificate}",
        f"ExecStart=/bin/sh {os.getcwd()}/script",
    )
    for starts in (1, 2):
        systemctl("restart", "fetch")
        assert journal("fetch").count("hello from the lab") == 2 * starts
    systemctl("stop", "fetch")
    wait_for(lambda: not listed() and not list(CA_ROOT.iterdir()))


def test_a_jobs_docker_container_trusts_the_gateway_although_it_gets_the_jobs_variables(
    lab, engine
):
    def job(w):
        (w.workspace / "script").write_text(TRY_GATEWAY)
        given = "-e CURL_CA_BUNDLE -e SSL_CERT_FILE"
        return w.hook("started"), w.step(
            f"""docker run -d --name reader --read-only {" ".join(with_curl(lab))} {given} \\
                {IMAGE} sleep 999 >/dev/null
            docker exec -i {given} reader sh <script"""
        )

    policy = inspecting(sockets=["/run/docker.sock"])
    configure({}, rules=[{"job": {"provider": "github"}, "policy": policy}])
    _, step = worker()(job)
    assert step.log == THROUGH_GATEWAY
    docker("rm", "--force", "reader")


def test_podmans_containers_trust_the_gateway_with_runc_and_crun(lab):
    link(SHARE / "oci/hooks.d/portcullis.json", "/usr/share/containers/oci/hooks.d")
    make_image("podman")
    configure(inspecting())
    try:
        for runtime in ("runc", "crun"):
            words = ["podman", "--runtime", runtime, "run", "--rm", "--read-only", "--network=host"]
            assert sh(*words, *with_curl(lab), IMAGE, "sh", "-c", TRY_GATEWAY) == THROUGH_GATEWAY
    finally:
        Path("/usr/share/containers/oci/hooks.d/portcullis.json").unlink()
