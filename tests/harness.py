"""Running portcullis from tests."""

import contextlib
import gc
import itertools
import json
import os
import pickle
import select
import signal
import socket
import subprocess
import traceback
from pathlib import Path

from lab import dns
from lab.lab import RESOLVER
from lab.servers import family_of
from lab.system import PATIENCE, cgroup_mount, join_cgroup, join_mounts

numbers = itertools.count()


def portcullis(*args, **options):
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    command = ["portcullis", *(a if isinstance(a, bytes) else str(a) for a in args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=5 * PATIENCE, **options)


def succeed(*words):
    shown = portcullis(*words)
    assert shown.returncode == 0, shown.stderr
    return shown


def select_events(events, kind=None, **fields):
    fields.update({"type": kind} if kind else {})
    return [e for e in events if all(e.get(key) == value for key, value in fields.items())]


class Run:
    """One `portcullis run`, in the working directory. Other keywords are keys of `network`."""

    started = []

    def __init__(self, command, *flags, policy=None, popen=None, name=None, **network):
        self.name = f"s{next(numbers)}"
        self.events_file = Path(f"{self.name}.jsonl").resolve()
        self.errors_file = Path(f"{self.name}.err").resolve()
        if network or policy:
            Path(f"{self.name}.json").write_text(json.dumps({"network": network, **(policy or {})}))
            flags += ("--policy", f"{self.name}.json")
        self.name = name or self.name
        command = ["sh", "-c", command] if isinstance(command, str) else command
        words = ["run", "--name", self.name, "--events", self.events_file, *flags, "--", *command]
        with open(self.errors_file, "w") as errors:
            self.process = subprocess.Popen(
                ["portcullis", *map(str, words)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                **(popen or {}),
            )
        self.all = None
        self.started.append(self)

    def readline(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "no output"
        return self.process.stdout.readline().strip()

    def tell(self, line=""):
        self.process.stdin.write(f"{line}\n")
        self.process.stdin.flush()

    def finish(self):
        if self.all is None:
            self.stdout = self.process.communicate(timeout=5 * PATIENCE)[0]
            self.status = self.process.returncode
            data = self.events_file.read_bytes() if self.events_file.exists() else b""
            self.all = [json.loads(line) for line in data.decode().splitlines()]
        return self

    @property
    def stderr(self):
        return self.errors_file.read_text()

    def events(self, kind=None, **fields):
        return select_events(self.finish().all, kind, **fields)

    def alerts(self):
        """The reason code of each, in order."""
        return [event["reason_code"] for event in self.events(alert=True)]


def run(*args, **options):
    return Run(*args, **options).finish()


def stored(*flags):
    done = portcullis("tail", "--json", *flags)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def start_child(function, cgroup=None, keep=()):
    """Calls `function` in a new process with none of our descriptors. Returns a way to wait."""
    reader, writer = os.pipe()
    pid = os.fork()
    if not pid:
        gc.disable()
        kept = sorted([2, *keep, writer, 1 << 16])
        for low, high in zip(kept, kept[1:]):
            if low + 1 < high:
                os.closerange(low + 1, high)
        try:
            if cgroup:
                join_cgroup(cgroup)
            outcome = (function(), None)
        except BaseException:
            outcome = (None, traceback.format_exc())
        with open(writer, "wb") as pipe:
            pickle.dump(outcome, pipe)
        os._exit(0)
    os.close(writer)

    def wait():
        with open(reader, "rb") as pipe:
            if not select.select([pipe], [], [], 5 * PATIENCE)[0]:
                os.kill(pid, signal.SIGKILL)
            result, error = pickle.load(pipe)
        os.waitpid(pid, 0)
        assert not error, error
        return result

    return wait


def in_child(*args, **options):
    return start_child(*args, **options)()


class InCgroup:
    """
    Calling it runs a function in a process that has joined its `cgroup`: the BPF programs see no
    difference, and a fork is far quicker than starting Python in an emulated guest.
    """

    def __call__(self, function, *args):
        return in_child(lambda: function(*args), self.cgroup)

    def inside(self, function, *args):
        """The same with the mounts of the process `pid`, which a plain call does not have."""

        def call():
            join_mounts(self.pid)
            return function(*args)

        return self(call)

    def stored(self, kind):
        """Its events so far."""
        return stored("--session", self.id, "--type", kind)

    @contextlib.contextmanager
    def stepping(self, function, *kept):
        """
        Runs `function(step)` in the session beside the block, which gets a `step` of its own.
        They take turns: the function pauses at each of its calls, and the block's call lets it run
        to its next one. At the block's end it runs to its own, and `step.result` is what
        it returned. `step.go()` lets it run on without waiting. It keeps the descriptors `kept`.
        """
        ours, theirs = socket.socketpair()
        ours.settimeout(PATIENCE)

        def their_step():
            theirs.send(b".")
            theirs.recv(1)

        def step():
            if step.taken:
                ours.send(b".")
            step.taken = True
            assert ours.recv(1), "the function has ended"

        step.taken = False
        step.go = lambda: ours.send(b".")
        outcome = start_child(lambda: function(their_step), self.cgroup, [theirs.fileno(), *kept])
        theirs.close()
        with ours:
            yield step
        step.result = outcome()


class Session(Run, InCgroup):
    """A session that lasts until its events are asked for."""

    def __init__(self, *flags, **options):
        super().__init__(["cat"], *flags, **options)
        self.tell("ready")
        assert self.readline() == "ready", self.stderr
        pid = self.process.pid
        self.pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
        membership = Path(f"/proc/{self.pid}/cgroup").read_text().split("0::")[1].strip()
        self.id = membership[-16:]
        self.cgroup = cgroup_mount() / membership.lstrip("/")


def process_state(pid):
    """The letter that ps shows, or None once the process has ended."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state in "ZX" else state


def attempt(function, *args):
    """The errno that the call fails with, or 0."""
    try:
        function(*args)
    except OSError as error:
        return error.errno
    return 0


def tcp(host, port):
    sock = socket.socket(family_of(host))
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, PATIENCE.to_bytes(16, "little"))
    sock.connect((host, port))
    return sock


def udp(host=RESOLVER):
    sock = socket.socket(family_of(host), socket.SOCK_DGRAM)
    sock.settimeout(PATIENCE)
    return sock


def connect(host, port):
    return attempt(lambda: tcp(host, port).close())


def send(host, port, data=b"ping"):
    with udp(host) as sock:
        return attempt(sock.sendto, data, (host, port))


def exchange(host, port, data):
    with udp(host) as sock:
        sock.sendto(data, (host, port))
        return sock.recv(65535)


def ask(name, qtype=dns.A, resolver=RESOLVER):
    """The errno of sending the question, or 0 once it has been answered."""
    return attempt(exchange, resolver, 53, dns.question(name, qtype))


def talk(sock, *pieces):
    """Sends the pieces, and returns the first of the reply, or the errno that ended it."""
    try:
        for piece in pieces:
            sock.sendall(piece)
        return sock.recv(65536)
    except OSError as error:
        return error.errno
