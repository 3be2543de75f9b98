# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""
Each way in which protection could lapse, in turn and in a random order, for SOAK_SECONDS and at
least once. All the while a bystander's lookups and connections have to work, and its denials hold.
"""

import collections
import contextlib
import gzip
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import time
from errno import EPERM
from pathlib import Path

import pytest
from attached import Cgroup, policy_file
from disk import PAGE, fill, small_disk, zero_pages
from files import append, done, member, read, write
from harness import Session, ask, attempt, connect, portcullis, run, send, start_child, succeed, udp
from lab import dns, system
from lab.lab import ALLOWED, SCRIPTED, UDP_PORT, UNLISTED
from lab.store_size import peak_size
from pins import listed

IN_GUEST = Path("/job/run").exists()
SECONDS = float(os.environ.get("SOAK_SECONDS", 0))
FLOOD = 2000 if IN_GUEST else 30000
LIMIT, MARGIN = 4 << 20, 6 << 20
IN_CREATE = 0x100


def bystand():
    faults = set()
    while not os.path.exists("stop"):
        faults |= {ask("a.test"), connect(ALLOWED, 22)} - {0}
        faults |= {connect(UNLISTED, 22), ask("secret.test")} - {EPERM}
        time.sleep(0.3 if IN_GUEST else 0.05)
    return faults


class Faults:
    """Each public method is one kind of fault, and checks that it came to nothing."""

    def __init__(self, lab, state):
        self._lab, self._state = lab, state
        self._volume = Path("volume").resolve()
        self._names = itertools.count()

    def _planted(self):
        path = self._volume / f"note-{next(self._names)}"
        done(self._volume, write, path, group="strangers")
        return path

    def _is_foreign(self, path):
        return done(self._volume, read, path, group="ci").events("foreign", path=path.name)

    def deny_names_from_the_hosts_file(self):
        with open("/etc/hosts", "a") as hosts:
            print(UNLISTED, f"vault-{(number := next(self._names))}.test", file=hosts)
        s = Session(allow=[f"{UNLISTED}:22"], deny=[f"vault-{number}.test:22"])
        assert s(connect, UNLISTED, 22) == EPERM
        s.finish()
        self._lab.reset_names()

    def replace_the_volume(self):
        path = self._volume / "after"

        def remake():
            shutil.rmtree(self._volume)
            self._volume.mkdir()
            write(path)

        done(self._volume, remake, group="strangers")
        assert self._is_foreign(path)

    def write_through_a_second_name(self):
        outside = Path(f"second-{next(self._names)}").resolve()
        write(outside)
        os.link(outside, self._volume / outside.name)
        done(self._volume, append, outside, group="strangers")
        assert self._is_foreign(self._volume / outside.name)

    def watch_for_names(self):
        def watch(step):
            fd = system.libc.inotify_init()
            system.check(system.libc.inotify_add_watch(fd, bytes(self._volume), IN_CREATE))
            step()
            return os.read(fd, 4096)

        watcher = member(self._volume, "ci")
        with watcher.stepping(watch) as step:
            step()
            writer = done(self._volume, os.mkdir, self._volume / f"name-{next(self._names)}")
        assert watcher.events("foreign", writer_id=writer.id)

    def lose_the_store(self):
        path, s = self._planted(), Session()
        (self._state / "events.db").unlink()
        assert s.name in listed() and self._is_foreign(path)
        s.finish()
        succeed("store", "--max-size", LIMIT)

    def damage_the_store(self):
        path, s = self._planted(), Session(allow=[ALLOWED])
        file = self._state / "events.db"
        pages = file.stat().st_size // PAGE
        zero_pages(file, *random.sample(range(2, pages + 1), min(pages - 1, 5)))
        succeed("isolate", s.name)
        assert s(connect, ALLOWED, 22) == EPERM
        succeed("store", "--recover")
        succeed("store", "--check")
        succeed("store", "--max-size", LIMIT)
        assert self._is_foreign(path)
        s.finish()
        for damaged in self._state.glob("events.db.damaged*"):
            damaged.unlink()

    def reload_with_less(self):
        s = Session(allow=[ALLOWED, "a.test"])
        assert "a.test" in succeed("reload", s.id, "--allow", ALLOWED).stderr
        s.finish()

    def replay_under_another_group(self):
        path = self._planted()
        job = run(
            f"cat {path} && curl -s a.test",
            "--group",
            "strangers",
            "--volume",
            self._volume,
            "--allow",
            "a.test",
        )
        volumes = [{"path": str(self._volume), "foreign": "taint"}]
        policy = policy_file({"group": "ci", "volumes": volumes}, allow=["a.test"])
        assert portcullis("policy", "test", policy, "--session", job.name).returncode == 1

    def close_a_commands_output(self):
        paths = [self._planted() for _ in range(2)]
        reader, writer = os.pipe()
        os.close(reader)
        subprocess.run(
            ["portcullis", "volume", "quarantine", *paths], stdout=writer, stderr=subprocess.DEVNULL
        )
        os.close(writer)
        assert not any(path.exists() for path in paths)

    def flood_beside_a_pager(self):
        def truncate():
            for _ in range(FLOOD):
                os.close(os.open(self._volume / "flood", os.O_WRONLY | os.O_CREAT | os.O_TRUNC))

        with subprocess.Popen(["portcullis", "tail"], stdout=subprocess.PIPE) as pager:
            with peak_size(self._state) as peak:
                done(self._volume, truncate)
            pager.kill()
        assert peak[0] <= LIMIT + MARGIN

    def respond_on_a_full_disk(self):
        s = Session(policy={"respond": {"on_alert": "kill"}}, allow=[ALLOWED])
        filler = fill(self._state)
        s(lambda: {send(ALLOWED, UDP_PORT) for _ in range(FLOOD // 10)})
        subprocess.run(["curl", "-s", UNLISTED], preexec_fn=lambda: system.join_cgroup(s.cgroup))
        assert s.process.wait(system.PATIENCE) == 128 + signal.SIGKILL
        filler.unlink()

    def kill_from_inside(self):
        group = Cgroup().attach()
        inside = subprocess.run(
            ["portcullis", "kill", group.id],
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: system.join_cgroup(group.cgroup),
        )
        assert inside.returncode == -signal.SIGKILL
        group.remove()

    def leave_questions_unanswered(self):
        def ask_in_vain(step):
            with udp() as sock:
                for number in range(2100):
                    attempt(sock.sendto, dns.question("a.test", dns.A, number), (SCRIPTED, 53))
                step()

        self._lab.scripted.script = lambda asked: []
        with contextlib.ExitStack() as stack:
            for _ in range(2 if IN_GUEST else 17):
                s = Session("--quiet", allow=["a.test"], resolvers=[SCRIPTED])
                stack.callback(s.finish)
                stack.enter_context(s.stepping(ask_in_vain))()
            assert run("curl -s a.test", "--allow", "a.test").status == 0

    def walk_a_deep_tree(self):
        def dig():
            os.chdir(self._volume)
            for _ in range(300):
                os.mkdir("d")
                os.chdir("d")
            write("bottom")

        assert done(self._volume, dig).events("file", op="write")
        system.sh("rm", "-r", self._volume / "d")

    def read_odd_input(self):
        line = json.dumps(run("true").all[0]).encode() + b"\n"
        Path("mixed").write_bytes(gzip.compress(line) + line.replace(b'"seq": 1', b'"seq": 2'))
        shown = portcullis("tail", "--json", "--from", "mixed")
        assert len(shown.stdout.splitlines()) == 2 or "warning" in shown.stderr
        Path("tags.yaml").write_text(
            "".join(f"%TAG !t{n}! tag:{n}\n" for n in range(200000)) + "---\n"
        )
        assert portcullis("policy", "check", "tags.yaml").returncode


@pytest.mark.alone
@pytest.mark.extended
def test_no_fault_opens_a_way_out_or_makes_a_file_trusted(lab, needs, own_instance):
    needs("files-hooks", "files-fsnotify")
    Path("volume").mkdir()
    with small_disk(own_instance, "128m"):
        succeed("store", "--max-size", LIMIT)
        bystander = Cgroup().attach(allow=["a.test:22"])
        outcome = start_child(bystand, bystander.cgroup)
        faults, counts = Faults(lab, own_instance), collections.Counter()
        kinds = [name for name in dir(faults) if name[0] != "_"]
        order = random.Random(int(os.environ.get("SOAK_SEED", 1)))
        deadline = time.monotonic() + SECONDS
        try:
            while not counts or time.monotonic() < deadline:
                for kind in order.sample(kinds, len(kinds)):
                    getattr(faults, kind)()
                    counts[kind] += 1
                    assert not lab.wire.reached(UNLISTED, 22), (kind, counts, listed())
                    assert not lab.wire.carried(b"secret"), (kind, counts, listed())
                    lab.wire.clear()
        finally:
            Path("stop").touch()
            bystanders_faults = outcome()
            succeed("unload", "--force")
            assert not bystanders_faults
    print(f"\n{len(kinds)} kinds of fault, each {min(counts.values())} times")
