# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Requests to an inspected host, beside HAProxy, Squid and mitmproxy."""

import contextlib
import json
import os
import re
import shutil
import ssl
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from lab.caches import start_nginx
from lab.packages import publish_npm
from lab.system import sh, wait_for

from . import proxies
from .compare import Round, interleave, show
from .rig import LOCAL, NAME, PINNED, BenchLab, filtered, kibibytes, pin, timed, under

URL = f"https://{NAME}/cache"
SIZES = {"small": 1 << 10, "large": 256 << 20}
CIPHER = "TLS_AES_128_GCM_SHA256"
PACKAGES = 200

ORIGIN = """
log_format brief '$status $server_protocol $ssl_protocol $ssl_cipher $ssl_curve $body_bytes_sent';
server {{
    listen 443 ssl http2; ssl_conf_command Ciphersuites {cipher};
    root {work}; access_log {work}/origin.log brief; keepalive_requests 1000000;
    dav_methods PUT; create_full_put_path on; client_max_body_size 0;
}}
"""


@dataclass
class Work:
    title: str
    unit: str
    rounds: int
    file: str
    requests: int
    version: str = "1.1"
    reconnects: bool = False


WORKS = [
    Work("A small request on an open connection", "µs", 21, "small", 1000),
    Work("A new connection, with a small request", "µs", 15, "small", 40, reconnects=True),
    Work("A download of 256 MiB", "ms", 5, "large", 1),
    Work("A small request on an open connection of HTTP/2", "µs", 21, "small", 1000, "2.0"),
    Work("A download of 256 MiB with HTTP/2", "ms", 3, "large", 1, "2.0"),
]


def served() -> Counter[str]:
    """What nginx has logged since the last call."""
    lines = Path("origin.log").read_text().splitlines()
    os.truncate("origin.log", 0)
    return Counter(lines)


def stored(*choice: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in sh("portcullis", "tail", "--json", *choice).splitlines()]


def answered() -> list[dict[str, Any]]:
    return [event for event in stored("--type", "request") if event["status"] == 200]


def processor_time(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


class Route:
    """A way to nginx, with a shell that stays between rounds to start the clients."""

    def __init__(
        self, stack: contextlib.ExitStack, prefix: Sequence[object] = (), port: int = 443
    ) -> None:
        words = [str(word) for word in (*prefix, *PINNED, "sh")]
        self.shell = stack.enter_context(
            subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        self.address = f"{NAME if port == 443 else LOCAL}:{port}"
        self.is_session = bool(prefix)
        self.chain = ""
        self.processes: dict[str, int] = {}
        self.share = 1  # a slow one makes fewer requests
        self.requests = 0

    def run(self, command: str) -> str:
        assert self.shell.stdin and self.shell.stdout
        print(f"{command} </dev/null >output 2>&1; echo $?", file=self.shell.stdin, flush=True)
        status, output = self.shell.stdout.readline(), Path("output").read_text()
        assert status == "0\n", f"{command}: {output}"
        return output

    def turn(self, inner: Round) -> Round:
        return filtered(self.chain, inner) if self.chain else inner

    def check_certificate(self, origin: Path) -> float:
        """What stands between has to end TLS, with the same kind of key as nginx has."""
        said = self.run(f"openssl s_client -connect {self.address} -servername {NAME}")
        pem = said[said.index(ssl.PEM_HEADER) : said.index(ssl.PEM_FOOTER)]
        assert (pem in origin.read_text()) == (not self.processes), said
        assert "signature type: ECDSA" in said and "public key is 256 bit" in said, said
        return 0

    def each_request(self, work: Work) -> float:
        """Checks that each answer came from nginx, whole, and with the same protocols."""
        count, size = max(work.requests // self.share, 1), SIZES[work.file]
        protocol = "--h1" if work.version == "1.1" else "--npn-list=h2"
        said = self.run(
            f"h2load {protocol} --tls13-ciphers={CIPHER} --connect-to={self.address} -n {count}"
            f" -c {count if work.reconnects else 1} --log-file=times {URL}/{work.file}"
        )
        times = [int(line.split()[2]) for line in Path("times").read_text().splitlines()]
        os.unlink("times")
        assert f"{count} 2xx" in said and f"({count * size}) data" in said, said
        assert all(word in said for word in ("TLSv1.3", CIPHER, "X25519")), said
        wait_for(lambda: Path("origin.log").read_text().count("\n") >= count)
        seen = served()
        assert seen == {f"200 HTTP/{work.version} TLSv1.3 {CIPHER} X25519 {size}": count}, seen
        self.requests += count
        if self.is_session:
            stored("-n", "1")  # the next contender does not pay for the events that still wait
        if not work.reconnects:
            return statistics.mean(times) / 1e6
        ((number, unit),) = re.findall(r"finished in ([\d.]+)(\w+),", said)
        return float(number) * {"s": 1, "ms": 1e-3, "us": 1e-6}[unit] / count


def measure(work: Work, routes: dict[str, Route]) -> None:
    """Also shows the processor time of what stands between, which other load disturbs less."""
    spent: dict[str, list[float]] = {}

    def turn(route: Route) -> Round:
        def once() -> float:
            requests = route.requests
            before = {name: processor_time(pid) for name, pid in route.processes.items()}
            seconds = route.each_request(work)
            for name, pid in route.processes.items():
                each = (processor_time(pid) - before[name]) / (route.requests - requests)
                spent.setdefault(name, []).append(each)
            return seconds

        return route.turn(once)

    times = interleave({name: turn(route) for name, route in routes.items()}, work.rounds)
    show(work.title, work.unit, times)
    show("The same, against HAProxy", work.unit, {n: times[n] for n in ("HAProxy", "portcullis")})
    names = sorted(spent, key=lambda name: (name != "HAProxy", name.lower()))
    show("Their own processor time", work.unit, {name: spent[name][1:] for name in names})


def own_gateway() -> int:
    """Only ours is in the lab's network namespace."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_gateway = (process / "comm").read_text() == "portcullis-gw\n"
            if is_gateway and (process / "ns/net").samefile("/proc/self/ns/net"):
                return int(process.name)
    return 0


def show_memory(when: str, gateway: int) -> None:
    time.sleep(3)  # it gives memory back once all is quiet
    fields = ("Anonymous", "Private_Clean", "Private_Dirty", "Pss", "Rss")
    heap, clean, dirty, share, whole = (
        kibibytes(f"/proc/{gateway}/smaps_rollup", field) for field in fields
    )
    print(f"\nThe idle gateway's memory, {when}: KiB")
    print(f"  {clean + dirty:6} private, which no other process maps; {heap} of it is anonymous")
    print(f"  {share:6} proportional, with its share of the libraries that others map too")
    print(f"  {whole:6} resident, with all of those")


def inspecting(lab: BenchLab, rule: str, *volumes: dict[str, str]) -> list[object]:
    allow = [{"host": NAME, "http": {"allow": [rule]}}]
    network = {"allow": allow, "upstream_ca": [str(lab.certificate)]}
    return under(network=network, volumes=volumes, group="bench")


def beside_proxies(lab: BenchLab, own: Path) -> None:
    volume = {"url": URL, "name": "cache", "foreign": "taint"}
    for name, size in SIZES.items():  # by a session, so that they have labels
        Path(name).write_bytes(os.urandom(size))
        sh(*inspecting(lab, "PUT /cache/**", volume), "curl", "-fsS", "-T", name, f"{URL}/")
        os.unlink(name)
    with contextlib.ExitStack() as stack:
        session = Route(stack, inspecting(lab, "GET,HEAD /cache/**", volume))
        session.run("true")
        gateway = wait_for(own_gateway)
        pin(gateway)
        show_memory("before any request", gateway)
        session.processes = {"portcullis's gateway": gateway}
        session.processes["portcullis, storing events"] = session.shell.pid
        routes = {"direct": Route(stack), "portcullis": session}
        for name, start, port in (
            ("HAProxy", proxies.haproxy, proxies.HAPROXY_PORT),
            ("Squid", proxies.squid, 443),
            ("mitmproxy", proxies.mitmproxy, proxies.MITMPROXY_PORT),
        ):
            routes[name] = Route(stack, port=port)
            routes[name].processes = {name: start(stack, own, lab.certificate)}
        routes["Squid"].chain = proxies.TO_SQUID
        routes["mitmproxy"].share = 8
        for route in routes.values():
            route.turn(lambda: route.check_certificate(lab.certificate))()
        served()
        for work in WORKS:
            # Squid has no HTTP/2, and mitmproxy has none as a reverse proxy.
            names = list(routes)[: None if work.version == "1.1" else -2]
            measure(work, {name: routes[name] for name in names})
        show_memory("after all that", gateway)
    assert len(answered()) == session.requests, "some requests have no event"
    taken = {event["path"] for event in stored("--type", "consume")}
    assert taken == {work.file for work in WORKS}, taken


def install(prefix: Sequence[object]) -> float:
    """With no cache and no lock file, so it asks for each package's index and archive."""
    shutil.rmtree("app", ignore_errors=True)
    Path("app").mkdir()
    wanted = {f"package{n}": "1.0.0" for n in range(PACKAGES)}
    Path("app/package.json").write_text(json.dumps({"dependencies": wanted}))
    options = "--silent --no-audit --no-fund --no-update-notifier --fetch-retries=0 --prefix=app"
    places = ["--cache=app/cache", f"--registry=https://{NAME}/npm/"]
    seconds = timed(*prefix, "npm", "install", *options.split(), *places)
    assert len(list(Path("app/node_modules").glob("*/package.json"))) == PACKAGES
    assert sum(served().values()) == 2 * PACKAGES
    return seconds


def with_npm(lab: BenchLab) -> None:
    Path("npm").mkdir()
    for n in range(PACKAGES):
        publish_npm(Path("npm"), f"package{n}")
    volume = {"url": f"https://{NAME}/npm", "name": "npm", "layout": "npm"}
    trusting = ["env", f"NODE_EXTRA_CA_CERTS={lab.certificate}"]
    plain, inspected = under(network={"allow": [NAME]}), inspecting(lab, "GET /npm/**", volume)
    turns = {
        "uninspected": lambda: install(trusting + plain),
        "inspected": lambda: install(trusting + inspected),
    }
    times = interleave(turns, 9)
    show(f"A whole `run` of `npm install`, with {PACKAGES} packages", "ms", times)
    events = [event for event in answered() if event["path"].startswith("/npm/")]
    assert len(events) == 2 * PACKAGES * (len(times["inspected"]) + 1), len(events)


def starts(lab: BenchLab) -> None:
    """The gateway puts off some work until the first request, so that is timed too."""
    prefixes = {
        "no inspected host": under(network={"allow": [NAME]}),
        "an inspected host": inspecting(lab, "GET /cache/**"),
        "and a volume behind a URL": inspecting(lab, "GET /cache/**", {"url": URL}),
    }
    request = ["sh", "-c", f"exec h2load --h1 {URL}/small >/dev/null"]

    def turn(*command: object) -> Round:
        return lambda: timed(*command)

    for title, command in (("`true`", ["true"]), ("one request", request)):
        turns = {name: turn(*prefix, *command) for name, prefix in prefixes.items()}
        times = interleave(turns, 50)
        show(f"A whole `run` of {title}", "ms", times)
    answers = sum(count for line, count in served().items() if line.startswith("200 "))
    assert answers == sum(len(values) + 1 for values in times.values()), answers


def main(lab: BenchLab) -> None:
    """Other variables could steer npm, or name more bundles of CAs for a session to copy."""
    kept = {k: v for k, v in os.environ.items() if k == "PATH" or k.startswith("PORTCULLIS_")}
    with mock.patch.dict(os.environ):
        lab.make_certificate()
        own = lab.certificate.rename(lab.dir / "proxies.pem")
        lab.make_certificate()
    start_nginx(lab, 443, ORIGIN.format(cipher=CIPHER, work=os.getcwd()))
    nginx = lab.daemons[-1]
    pin(nginx.pid)
    with mock.patch.dict(os.environ, kept, clear=True, HOME=os.getcwd()):
        beside_proxies(lab, own)
        with_npm(lab)
        starts(lab)
    nginx.terminate()
