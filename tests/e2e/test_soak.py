# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""
Everything at once, for SOAK_SECONDS, beside steady allowed and denied traffic. The clock is stepped
only in a guest, whose own it is.
"""

import collections
import concurrent.futures
import contextlib
import itertools
import os
import random
import re
import signal
import ssl
import threading
import time
from errno import EPERM
from pathlib import Path

import pytest
from agent import Agent, write_config
from attached import Cgroup, policy_file
from floods import answer_with_news, learn_shares
from harness import (
    ask,
    attempt,
    connect,
    portcullis,
    process_state,
    send,
    start_child,
    talk,
    tcp,
    udp,
)
from inspected import SECURE, ask_for, gateways, head, network
from lab import dns, system
from lab.lab import ALLOWED, SCRIPTED, UDP_PORT, UNLISTED
from pins import NOT_BY_SESSION, listed, pin_dir
from protocols import READ_ONLY, Http2, plain
from stores import opened, unpack
from stores import rows as stored_rows

IN_GUEST = system.IN_GUEST
SECONDS = float(os.environ.get("SOAK_SECONDS", 20))
SEED = int(os.environ.get("SOAK_SEED", 1))
FEWEST_SESSIONS, FLOOD, BEAT = (6, 2000, 0.2) if IN_GUEST else (50, 150_000, 0.01)
LABELS = 200
MS_REMOUNT = 32
SQLITE_CACHE_KIB = 16 << 10
IDLE_GATEWAY_FDS = 19  # those that it is started with, its event loop's, and one for sock_diag
STATE_SIZE = "size=1g" if IN_GUEST else "size=5g"


def steady(looks_up):
    """Until the file `stop` is there. Returns how many events it has made, and what went wrong."""
    events, faults = 1, {ask("a.test")} - {0}
    while not os.path.exists("stop"):
        with tcp(ALLOWED, 22) as sock:
            faults |= {talk(sock, b"ping")} - {b"ping"}
        faults |= {connect(UNLISTED, 22), send(UNLISTED, UDP_PORT), ask("secret.test")} - {EPERM}
        faults |= {ask("a.test")} - {0} if looks_up else set()
        events += 5 + looks_up
        time.sleep(BEAT)
    return events, faults


def make_requests(ca):
    """Until the file `stop` is there. Returns how often each list of statuses came."""

    def secure(protocol):
        context.set_alpn_protocols([protocol])
        return context.wrap_socket(plain(SECURE), server_hostname="a.test")

    context, outcomes = ssl.create_default_context(cafile=ca), collections.Counter()
    while not os.path.exists("stop"):
        statuses = []
        # The gateway may be dead, or die at any point.
        with contextlib.suppress(OSError, EOFError, IndexError):
            with plain() as clear, secure("http/1.1") as first, secure("h2") as second:
                client = Http2(second)
                client.begin("GET /events")
                for line in ("GET /", "PUT /secret"):
                    statuses += [ask_for(sock, head(line))[0] for sock in (clear, first)]
                    statuses += [client.ask(line).status]
        outcomes[tuple(statuses)] += 1
        time.sleep(BEAT)
    return outcomes


def footprint_of(pid):
    """Its descriptors, and its KiB."""
    process = Path(f"/proc/{pid}")
    descriptors = min(len(os.listdir(process / "fd")) for _ in range(1000))
    return descriptors, int((process / "status").read_text().split("VmRSS:")[1].split()[0])


def fill_tables():
    faults = learn_shares(1 if IN_GUEST else 5) - {0}
    with udp() as sock:
        for number in range(2100):
            attempt(sock.sendto, dns.question("a.test", dns.AAAA, number), (SCRIPTED, 53))
        for _ in range(FLOOD):
            faults |= {attempt(sock.sendto, b"secret", (UNLISTED, UDP_PORT))} - {EPERM}
    return faults


class Soak:
    """Each method that takes no argument does one round of one kind of trouble."""

    def __init__(self, lab, state):
        self.lab, self.state = lab, state
        self.random = random.Random(SEED)
        self.counts = collections.Counter()
        self.names = itertools.count()
        self.disk = threading.Lock()  # a new agent needs room
        self.agent = Agent()
        self.reloaded = Cgroup().attach(allow=["a.test:22"])
        self.untouched = Cgroup().attach(allow=["a.test:22"])
        self.flooder = Cgroup().attach(allow=["a.test"], resolvers=[SCRIPTED])
        self.inspected = Cgroup().attach(**network(READ_ONLY))

    def pause(self, longest):
        time.sleep(self.random.uniform(0, longest))

    def command(self, *words, name=None):
        """A full disk may make it refuse, if it says so."""
        done, name = portcullis(*words), name or words[0]
        is_refused = done.returncode == 125 and re.search("events.db|/gateways/", done.stderr)
        assert is_refused or done.returncode == 0, done.stderr
        self.counts[name + " refused" * bool(is_refused)] += 1
        if "in force, but that could not be recorded" in done.stderr:
            self.counts[f"{name} unrecorded"] += 1

    def start_and_end_a_session(self):
        name = next(self.names)
        script = f"exec 3<>/dev/tcp/a.test/22 && ! echo secret >/dev/udp/{UNLISTED}/{UDP_PORT}"
        script += f" && touch cache/{name}-{{1..{LABELS}}} && rm cache/{name}-*" * (name % 8 == 0)
        flags = ["--volume", "cache"] * (name % 8 == 0)
        self.command("run", "--allow", "a.test:22", *flags, "--", "bash", "-c", script)

    def reload(self):
        extra = [f"{n}.example.test" for n in range(self.random.randrange(100))]
        self.command(
            "reload", self.reloaded.id, "--policy", policy_file(allow=[*extra, "a.test:22"])
        )
        self.pause(0.3)

    def start_and_end_a_gateway(self):
        policy = policy_file(**network(READ_ONLY))
        script = "curl -sf https://a.test && ! curl -sf -d secret http://a.test"
        self.command("run", "--policy", policy, "--", "sh", "-c", script, name="inspect")
        self.pause(1)

    def reload_the_gateway(self):
        extra = [f"GET /{n}/**" for n in range(self.random.randrange(100))]
        policy = policy_file(**network({"allow": [*extra, "GET /**"]}))
        self.command("reload", self.inspected.id, "--policy", policy, name="new rules")
        self.pause(1)

    def gateway(self):
        return system.wait_for(lambda: gateways(self.inspected.id))[0]

    def kill_the_gateway(self):
        self.pause(2)
        os.kill(pid := self.gateway(), signal.SIGKILL)
        system.wait_for(lambda: not process_state(pid))

    def kill_the_collector(self):
        self.pause(2)
        with self.disk:
            assert self.agent.stop(signal.SIGKILL) == -signal.SIGKILL
            self.pause(0.5)
            self.agent = Agent()

    def fill_the_disk(self):
        def shrink():
            usage = os.statvfs(self.state)
            size = f"nr_blocks={usage.f_blocks - usage.f_bfree}"
            return not attempt(system.mount, "", self.state, "", MS_REMOUNT, size)

        self.pause(4)
        with self.disk:
            system.wait_for(shrink)
            self.pause(3)
            system.mount("", self.state, "", MS_REMOUNT, STATE_SIZE)

    def fill_the_tables(self):
        assert not self.flooder(fill_tables)
        if IN_GUEST:  # which makes events faster than it stores them; a session's end catches up
            self.start_and_end_a_session()
        self.pause(10)

    def step_the_clock(self):
        """It stays after the time at which the lab's certificate became valid."""
        for step in (86400, -3600, -86400 + 3600):
            time.clock_settime(time.CLOCK_REALTIME, time.time() + step)
            self.pause(2)

    def watch_the_wire(self):
        wire = self.lab.wire
        assert not wire.reached(UNLISTED, 22) and not wire.carried(b"secret")
        del wire.packets[:]
        self.pause(1)

    def go_on(self, seconds, troubles):
        deadline = time.monotonic() + seconds

        def repeat(trouble):
            while time.monotonic() < deadline or self.counts["run"] < FEWEST_SESSIONS:
                trouble()
                self.counts[trouble.__name__] += 1

        with concurrent.futures.ThreadPoolExecutor(len(troubles)) as pool:
            for done in concurrent.futures.as_completed([pool.submit(repeat, t) for t in troubles]):
                if done.exception():
                    deadline, self.counts["run"] = 0, FEWEST_SESSIONS
                    raise done.exception()

    def footprint(self):
        """Once just the lasting sessions are left: what must not grow, and the agent's KiB."""
        pins = pin_dir() / "sessions"
        system.wait_for(lambda: len(listed()) == len(list(pins.iterdir())) == 4)
        descriptors, memory = footprint_of(self.agent.process.pid)
        cgroups = [path for path in self.lab.cgroup.iterdir() if path.is_dir()]
        return (descriptors, sorted(cgroups)), memory


def accounts(state):
    """For each session: its last number, its rows, those from its traffic, and its losses."""
    numbers = collections.defaultdict(list)
    traffic, lost = collections.Counter(), collections.Counter()
    with opened(state) as db:
        for row in stored_rows(db):
            numbers[row.session].append(row.seq)
            traffic[row.session] += row.type in ("dns", "connect", "flow")
            lost[row.session] += unpack(row.packed)["count"] if row.type == "lost" else 0
    return {
        f"{key % 2**64:016x}": [max(seqs), len(set(seqs)), len(seqs), traffic[key], lost[key]]
        for key, seqs in numbers.items()
    }


@pytest.fixture
def state(monkeypatch, needs):
    needs("files-hooks", "files-fsnotify")
    with system.mounted("state", "state", "tmpfs", options=STATE_SIZE) as path:
        monkeypatch.setenv("PORTCULLIS_STATE_DIR", str(path))
        monkeypatch.setenv("PORTCULLIS_MAX_LABELS", str(LABELS))
        yield path


@pytest.mark.alone
def test_verdicts_and_accounts_hold_and_nothing_grows(lab, state, origin):
    Path("cache").mkdir()
    write_config(events="/dev/null", listen="none")
    assert portcullis("store", "--max-size", "unlimited").returncode == 0  # so that none expires
    # Loading the programs for files would outlast any patience in a guest that is already busy.
    assert portcullis("run", "--volume", "cache", "--", "true").returncode == 0
    answer_with_news(lab)
    soak = Soak(lab, state)
    _, at_rest = soak.footprint()
    traffic = {
        cgroup: start_child(lambda: steady(cgroup is soak.reloaded), cgroup.cgroup)
        for cgroup in (soak.reloaded, soak.untouched)
    }
    ca = f"/run/portcullis-ca/{soak.inspected.id}/ca.pem"
    requests = start_child(lambda: make_requests(ca), soak.inspected.cgroup)
    troubles = [soak.start_and_end_a_session] * (2 if IN_GUEST else 4)
    troubles += [soak.reload, soak.fill_the_disk, soak.fill_the_tables, soak.watch_the_wire]
    troubles += [soak.start_and_end_a_gateway, soak.reload_the_gateway]
    troubles += [soak.step_the_clock] * IN_GUEST

    soak.go_on(SECONDS / 2, [*troubles, soak.kill_the_collector, soak.kill_the_gateway])
    soak.go_on(SECONDS / 4, troubles)
    before, memory_before = soak.footprint()
    _, gateway_before = footprint_of(gateway := soak.gateway())
    soak.go_on(SECONDS / 4, troubles)
    after, memory_after = soak.footprint()
    # SQLite's larger cache fills at the first long backlog, whenever that comes.
    assert before == after and memory_after < max(memory_before, at_rest + SQLITE_CACHE_KIB) + 4096

    Path("stop").touch()
    produced = {cgroup.id: outcome() for cgroup, outcome in traffic.items()}
    outcomes, whole = requests(), (200,) * 3 + (403,) * 3
    assert outcomes[whole] and all(got == whole[: len(got)] for got in outcomes), str(
        [outcomes, *soak.inspected.events("request", status=502)]
    )
    assert set(origin.seen()) == {"GET /", "GET /events"}
    system.wait_for(lambda: footprint_of(gateway)[0] <= IDLE_GATEWAY_FDS)
    assert (gateway_after := footprint_of(gateway)[1]) < gateway_before + 2048
    soak.watch_the_wire()
    for cgroup in (*traffic, soak.flooder, soak.inspected):
        cgroup.remove()
    system.wait_for(lambda: not listed() and not any((pin_dir() / "sessions").iterdir()))
    system.wait_for(lambda: not process_state(gateway) and not any(state.glob("gateways/*")))
    for table in (pin_dir() / "maps").iterdir():
        if not table.name.startswith(NOT_BY_SESSION):
            assert system.sh("bpftool", "-j", "map", "dump", "pinned", table).strip() == "[]", table

    sessions = accounts(state)
    for last, distinct, rows, _, lost in sessions.values():
        assert last == distinct + lost and distinct == rows
    for session, (events, faults) in produced.items():
        *_, kept, lost = sessions[session]
        # The event of an unrecorded reload is lost. A refused one may have made its event.
        counts = soak.counts if session == soak.reloaded.id else collections.Counter()
        events += counts["reload unrecorded"]
        assert not faults and events <= kept + lost <= events + counts["reload refused"]
    stored, lost = (sum(row[column] for row in sessions.values()) for column in (2, 4))
    print(f"\n{dict(soak.counts)}\nevents stored {stored:,}, lost {lost:,.0f}")
    print(f"steady traffic: {[sessions[session][3:] for session in produced]} kept and lost")
    print(f"the agent: {memory_before} KiB, then {memory_after} KiB")
    print(f"the gateway: {gateway_before} KiB, then {gateway_after} KiB; {dict(outcomes)}")
    assert soak.agent.stop() == 0 and portcullis("unload").returncode == 0
