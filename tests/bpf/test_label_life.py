"""Labels last, and where one is lost, foreign does not turn into trusted."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from files import append, done, member, read, taken, write, writers
from harness import portcullis, stored
from lab.disks import make_image
from lab.lab import BUILD
from lab.system import sh, wait_for


def reasons(session):
    return {e["path"]: e["reason_code"] for e in session.events("foreign")}


def next_second():
    """A gap is reckoned in seconds, from a little before it opened."""
    then = int(time.time()) + 1.05
    wait_for(lambda: time.time() > then)


def test_labels_outlast_the_programs_and_a_change_of_device(backend, own_instance):
    def look():
        os.listdir("disk/v"), read("disk/v/f"), read("disk/v/tree/moved"), read("disk/v/good")

    make_image("ext4", Path("image"), 16 << 20)
    os.mkdir("disk")
    sh("mount", "-o", "loop", "image", "disk")
    device = os.stat("disk").st_dev
    for directory in ("disk/v", "disk/tree"):
        os.mkdir(directory)
    write("disk/tree/moved")
    volume = Path("disk/v").resolve()
    a = done(volume, lambda: (write("disk/v/f"), os.rename("disk/tree", "disk/v/tree")))
    good = done(volume, write, "disk/v/good", group="good")
    assert portcullis("unload").returncode == 0

    sh("mount", "-o", "remount,ro", "disk")
    sh("cp", "image", "copy")
    sh("mount", "-o", "loop", "copy", "disk")
    assert os.stat("disk").st_dev != device
    b = done(volume, look, group="good", unknown="foreign")
    assert taken(b) == [
        ("list", ".", a.name),
        ("read", "f", a.name),
        ("read", "tree/moved", a.name),
    ]
    assert writers(b, "consume") == {good.name}
    sh("umount", "disk")
    sh("umount", "disk")


def test_a_full_table_makes_files_foreign_and_heals_when_there_is_room(
    volume, own_instance, monkeypatch
):
    def look():
        return [read(volume / name) for name in ("old", "0", "39", "good")]

    write(volume / "old")
    next_second()
    monkeypatch.setenv("PORTCULLIS_MAX_LABELS", "32")
    done(volume, write, volume / "good", group="good")
    left = done(volume, lambda: (write(volume / "left"), os.rename(volume / "left", "left")))
    a = done(volume, lambda: ([write(volume / str(n)) for n in range(40)], append(volume / "good")))
    assert a.alerts() == ["labels_full"]
    b = done(volume, look, group="good")
    assert reasons(b) == {"0": "untrusted", "39": "unrecorded", "good": "unrecorded"}
    assert "table of labels is full" in b.stderr

    for n in range(1, 39):
        os.unlink(volume / str(n))
    next_second()
    assert reasons(done(volume, look, group="good")) == reasons(b)
    write(volume / "new")
    c = done(volume, read, volume / "new")
    assert not taken(c) and "warning" not in c.stderr
    assert writers(done(volume, read, "left")) == {left.name}


@pytest.mark.only("best")
def test_labels_do_not_depend_on_events_or_on_the_journal(volume, own_instance, monkeypatch):
    def flood():
        deep = volume.joinpath(*["d" * 255] * 12)
        deep.mkdir(parents=True)
        for _ in range(10_000):
            os.utime(deep)
        for n in range(count):
            write(volume / str(n))

    count = 500
    monkeypatch.setenv("PORTCULLIS_MAX_LABELS", "4096")  # and so a small journal
    a = member(volume)
    a.process.send_signal(signal.SIGSTOP)
    a(flood)
    a.process.send_signal(signal.SIGCONT)
    assert a.events("lost") and not a.events("file", path=str(count - 1))
    assert journal_misses(own_instance)
    assert portcullis("unload").returncode == 0
    assert writers(done(volume, read, volume / str(count - 1))) == {a.name}
    shown = portcullis("trace", volume / str(count - 1)).stdout
    assert f"└─ {a.name} " in shown and "events: the ring buffer was full" in shown


def journal_misses(state):
    instances = Path("/sys/fs/bpf/portcullis").iterdir()
    (pins,) = [pins for pins in instances if os.readlink(pins / "state") == str(state)]
    dump = sh("bpftool", "-j", "map", "dump", "pinned", pins / "maps/label_misses")
    return json.loads(dump)[0]["formatted"]["value"]


def test_what_a_session_writes_after_its_owner_is_killed_is_foreign(volume, backend):
    write(volume / "old")
    next_second()
    a = member(volume)
    a.process.kill()
    a.process.wait()
    a(write, volume / "f")
    a.finish()
    wait_for(lambda: stored("--session", a.id, "--type", "session_end"))
    b = done(volume, lambda: (read(volume / "old"), read(volume / "f")))
    assert reasons(b) == {"f": "untrusted" if backend == "hooks" else "unrecorded"}
    write(volume / "later")
    assert not taken(done(volume, read, volume / "later"))


def test_closing_a_gap_follows_a_volume_that_has_been_renamed(volume):
    a = member(volume)
    a(write, volume / "f")
    a.process.kill()
    a.process.wait()
    a(write, volume / "late")
    a.finish()
    wait_for(lambda: stored("--session", a.id, "--type", "session_end"))
    moved = volume.rename(volume.with_name("moved"))
    b = done(moved, lambda: [read(moved / name) for name in ("f", "late")])
    assert set(reasons(b)) == {"f", "late"}


BOOT = """
set -e
mkdir /disk; mount -o loop /job/keep/image /disk; cd /disk; mkdir -p cache
export PORTCULLIS_STATE_DIR=/disk/state URL=http://localhost:81
echo '{network: {allow: ["localhost:81"]}, volumes: [/disk/cache, {url: "'$URL'"}]}' > p
job() { portcullis run -q --policy p --name "$@"; }
busybox ip link set lo up; busybox httpd -p 81 -h cache
"""
# The server's 501 leaves open whether the PUT has happened, so it counts.
FIRST = """
job finished -- sh -c 'echo x > cache/saved; curl -s -T cache/saved $URL/'
mkfifo /tmp/go /tmp/written
job cut-short -- sh -c 'echo $PPID > /tmp/written; read _ < /tmp/go; echo x > cache/unsaved
    echo > /tmp/written; sleep 600' &
kill -STOP "$(cat /tmp/written)"; echo > /tmp/go; cat /tmp/written; sync
"""
SECOND = """
job reader --events /job/keep/events -- sh -c 'cat cache/saved cache/unsaved; curl -s $URL/saved'
"""


@pytest.mark.extended
@pytest.mark.heavy
def test_labels_outlast_a_reboot_and_a_power_cut_leaves_no_file_trusted():
    make_image("ext4", Path("image"), 32 << 20)
    boot = [Path(__file__).parents[1] / "vm/boot", "bookworm", "", "bash", "-c"]
    env = {**os.environ, "GUEST_KEEP": os.getcwd(), "PORTCULLIS_BUILD": str(BUILD)}
    for script in (FIRST, SECOND):
        ended = subprocess.run([*boot, BOOT + script], env=env, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr
    events = [json.loads(line) for line in Path("events").read_text().splitlines()]
    found = [(e["path"], e["writer"], e["reason_code"]) for e in events if e["type"] == "foreign"]
    assert found == [
        ("saved", "finished", "untrusted"),
        ("unsaved", None, "unrecorded"),
        ("saved", "finished", "untrusted"),
        ("saved", None, "unrecorded"),
    ]
