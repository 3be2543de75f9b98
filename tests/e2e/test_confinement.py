"""A session, even one that is root, can neither step around its policy nor undo it."""

import contextlib
import os
import select
import signal
import socket
import subprocess
from errno import EAFNOSUPPORT
from pathlib import Path

import pytest
from attached import Cgroup
from harness import Run, Session, attempt, portcullis, run, tcp
from lab import system
from lab.lab import ALLOWED, BUILD, UNLISTED
from lab.servers import in_thread

CLIENTS = BUILD / "tests/clients"
AF_TIPC = 30


@contextlib.contextmanager
def mock_daemon(path):
    """A socket that nothing accepts from. It turns readable when someone has called."""
    with contextlib.ExitStack() as stack:
        if path[0] != "\0":
            os.makedirs(os.path.dirname(path), exist_ok=True)
            Path(path).unlink(missing_ok=True)
            stack.callback(os.unlink, path)  # or later tests would take the daemon for installed
        sock = stack.enter_context(socket.socket(socket.AF_UNIX))
        sock.bind(path)
        sock.listen()
        yield sock


def was_called(sock):
    return bool(select.select([sock], [], [], 0)[0])


def dial(path):
    """A command that connects to a unix socket and leaves."""
    name = path.replace("\0", r"\0")
    code = f'socket(S, 1, 1, 0); exit !connect(S, pack("S", 1) . "{name}")'
    return ["perl", "-e", code]


@pytest.mark.parametrize(
    "path",
    ["/run/docker.sock", "/run/systemd/resolve/io.systemd.Resolve", "/run/dbus/system_bus_socket"],
)
def test_a_helpers_socket_is_closed_unless_the_policy_opens_it(path):
    with mock_daemon(path) as daemon:
        os.symlink(path, "link")
        closed = run(dial("link"))
        assert closed.status == 1 and not was_called(daemon)
        assert path in closed.all[0]["closed_sockets"]
        assert run(["test", "-S", path]).status == 1, "only a security hook stood in the way"

        opened = run(dial("link"), sockets=[path])
        assert opened.status == 0 and was_called(daemon)
        assert opened.all[0]["escapable"]


def test_any_other_daemons_socket_is_closed_too_but_the_sessions_own_work():
    path = os.path.abspath("agent socket")
    with mock_daemon(path) as daemon:
        assert run(dial(path)).status == 1 and not was_called(daemon)
    own = 'socket(L, 1, 1, 0); bind(L, $a = pack("S", 1) . "own"); listen(L, 1);'
    assert run(["perl", "-e", own + "socket(S, 1, 1, 0); exit !connect(S, $a)"]).status == 0


def test_libc_falls_back_from_nscd_to_dns(lab):
    with mock_daemon("/run/nscd/socket") as daemon:
        result = run("getent ahostsv4 a.test secret.test", "--allow", "a.test")
        assert ALLOWED in result.stdout and not was_called(daemon)
        assert result.events("dns", name="secret.test", verdict="deny")

        in_thread(lambda: (client := daemon.accept()[0], daemon.shutdown(0), client.close()))
        system.sh("getent", "ahostsv4", "a.test")
        assert attempt(daemon.accept), "without portcullis, libc did not try nscd"


def test_an_abstract_socket_is_closed(needs):
    needs("guard-hooks", "landlock")
    with mock_daemon("\0lab") as daemon:
        assert run(dial("\0lab")).status == 1 and not was_called(daemon)
        assert subprocess.run(dial("\0lab")).returncode == 0


def test_a_socket_that_appears_later_is_closed_and_reported(needs):
    needs("guard-hooks")
    result = Run(["sh", "-c", 'echo ready; read line; exec "$@"', "sh", *dial("/run/late.sock")])
    assert result.readline() == "ready"
    with mock_daemon("/run/late.sock") as daemon:
        assert result.finish().status == 1 and not was_called(daemon)
    (event,) = result.events("connect", verdict="deny")
    assert (event["proto"], event["path"]) == ("unix", "/run/late.sock")


def test_no_datagram_reaches_a_socket_that_appears_later(needs):
    needs("guard-hooks")
    command = ["perl", "-e", 'socket(S, 1, 2, 0); send(S, "smuggled", 0, pack("S", 1) . "late")']
    result = Run(["sh", "-c", 'echo ready; read line; exec "$@"', "sh", *command])
    assert result.readline() == "ready"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon:
        daemon.bind("late")
        result.finish()
        assert not was_called(daemon) and result.alerts() == ["helper_socket"]
        system.sh(*command)
        assert daemon.recv(9) == b"smuggled"


def test_an_inherited_socket_is_closed(lab):
    with tcp(UNLISTED, 22) as sock:
        command = ["bash", "-c", f"echo smuggled >&{sock.fileno()}"]
        assert run(command, popen={"pass_fds": [sock.fileno()]}).status == 1
        done = portcullis("run", "sh", "-c", "echo smuggled >&0", stdin=sock)
        assert done.returncode == 125 and "network socket" in done.stderr
        assert not lab.wire.carried(b"smuggled")
        subprocess.run(command, pass_fds=[sock.fileno()], check=True)
        assert lab.wire.carried(b"smuggled")


def test_an_inherited_directory_does_not_lead_to_the_store():
    run(["true"])
    state = os.open(os.environ["PORTCULLIS_STATE_DIR"], os.O_RDONLY)
    inherited = {"popen": {"pass_fds": [state]}}
    command = ["head", "-c6", f"/proc/self/fd/{state}/events.db"]
    assert run(command, **inherited).stdout == ""
    assert run(command, "--audit", **inherited).stdout == "SQLite"
    done = portcullis("run", "head", "-c6", "/proc/self/fd/0/events.db", stdin=state)
    assert (done.stdout, done.returncode) == ("", 125) and "directory" in done.stderr
    os.close(state)


def test_only_ip_unix_and_netlink_sockets_can_be_made():
    code = "print join ' ', grep { socket(S, $_, 2, 0) || socket(S, $_, 3, 0) } 0..63"
    assert run(["perl", "-e", code]).stdout == "1 2 10 16"
    assert "17" in system.sh("perl", "-e", code).split()


def test_io_uring_makes_no_other_family_either(needs):
    needs("guard-hooks")
    command = [CLIENTS / "uring", "socket", str(AF_TIPC)]
    assert run(command).stdout == f"{EAFNOSUPPORT}\n"
    assert system.sh(*command) == "0\n"


def test_the_cgroup_cannot_be_left(lab):
    sibling = lab.cgroup / "sibling"
    sibling.mkdir()
    Path("second").mkdir()
    system.mount(lab.cgroup, "second", flags=system.MS_BIND)
    ways = [lab.cgroup, sibling, "second/sibling", f"/proc/{os.getpid()}/root{sibling}"]
    # clone3 with CLONE_INTO_CGROUP needs no more than a directory that is open for reading.
    clone = (
        'opendir(D, $ARGV[0]) or exit; $a = pack("Q11", 1 << 33, 0, 0, 0, 17, (0) x 5, fileno(D));'
        f'exec "curl", "-s", "http://{UNLISTED}/" unless syscall(435, $a, 88); wait'
    )
    script = f"""for way in {" ".join(map(str, ways))}; do
            perl -e '{clone}' $way
            sh -c "echo 0 > $way/cgroup.procs && curl -s http://{UNLISTED}/"
        done
        unshare -UrmC sh -c 'mount -t cgroup2 none second && echo 0 > second/cgroup.procs'
        curl -s http://{UNLISTED}/"""
    assert run(script).stdout == "" and not lab.wire.reached(UNLISTED, 80)
    assert run(script, "--audit").stdout.count("hello") == 2 * len(ways) + 1
    system.unmount(Path("second"))
    sibling.rmdir()


def test_no_process_outside_can_be_killed_through_its_cgroup():
    victim = Cgroup()
    sleeper = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    (victim.cgroup / "cgroup.procs").write_text(str(sleeper.pid))
    script = f"echo 1 > {victim.cgroup}/cgroup.kill"
    run(script)
    sleeper.stdin.close()
    assert sleeper.wait() == 0
    assert run(script, "--audit").status == 0


STATE = '"$PORTCULLIS_STATE_DIR"'
REACHES = {
    "list BPF links": "bpftool link show >/dev/null",
    "see the pins": "ls /sys/fs/bpf/portcullis/*/sessions",
    "uncover the pins": "unshare -Urm sh -c 'umount /sys/fs/bpf; ls /sys/fs/bpf/portcullis'",
    "open the store": f": >> {STATE}/events.db",
    "reach the store through the owner": f"ls /proc/$PPID/root/{STATE}/events.db",
    "read the owner's memory": "head -c1 /proc/$PPID/environ",
    "limit the owner": "prlimit --pid $PPID --core=0",
    "enter the owner's namespace": "nsenter -t $PPID -m true",
    "mount": "unshare -m mount -t tmpfs -o size=1m none /run",
    "change the network": "ip link set lo up",
    "set a kernel helper": "test -w /proc/sys/kernel/core_pattern",
    "write to sysfs": "test -w /sys/class/net/lo/uevent",
    "open a disk": "mknod disk b 7 0 && : < disk",
}


@pytest.mark.parametrize("script", REACHES.values(), ids=REACHES)
def test_root_cannot(script):
    assert run(script).status != 0
    Path("disk").unlink(missing_ok=True)
    assert run(script, "--audit").status == 0


def test_root_cannot_write_to_the_kernels_other_controls():
    kinds = ["debugfs", "tracefs", "configfs", "securityfs", "binfmt_misc", "fusectl", "sysfs"]
    kinds = [kind for kind in kinds if kind in Path("/proc/filesystems").read_text().split()]
    paths = kinds + [path for path in ["/proc/sysrq-trigger"] if os.path.exists(path)]
    script = f"for path in {' '.join(paths)}; do test -w $path && echo $path; done"
    with contextlib.ExitStack() as mounts:
        for kind in kinds:
            mounts.enter_context(system.mounted("none", kind, kind))
        assert run(script).stdout == ""
        assert run(script, "--audit").stdout.split() == paths


def test_what_the_host_mounts_later_in_proc_and_sys_stays_out():
    def seen(*flags):
        return system.sh("unshare", "-m", "sh", "-ec", script, "sh", *flags).split()

    points = ["/proc/fs", "/sys/devices/virtual"]
    marks = [f"{point}/mark" for point in points]
    script = f"""mount --make-rshared /proc; mount --make-rshared /sys
        portcullis run "$@" sh -c ': >ready; : <go; ls {" ".join(marks)}' &
        : <ready
        for point in {" ".join(points)}; do mount -t tmpfs -o size=4k x $point; : >$point/mark; done
        : >go; wait"""
    os.mkfifo("ready"), os.mkfifo("go")
    assert seen() == [] and seen("--audit") == marks


def test_a_capability_that_the_caller_made_inheritable_is_dropped_too(lab):
    def is_added(*flags):
        words = ["portcullis", "run", *flags, "ip", "route", "add", "blackhole", address]
        subprocess.run(["setpriv", "--inh-caps", "+net_admin", *words], capture_output=True)
        return address in system.sh("ip", "route")

    address = "203.0.113.99"
    assert not is_added() and is_added("--audit")
    lab.ip(f"route del blackhole {address}")


def test_root_cannot_signal_or_trace_what_is_outside(needs):
    needs("guard-hooks", "landlock")
    other = Session()  # whose command has no more capabilities than ours
    script = f"kill -KILL $PPID {other.pid}; ls /proc/{other.pid}/root/ && exit 1; kill -0 $$"
    result = run(script)
    assert (result.status, result.stdout) == (0, "") and not result.all[0]["escapable"]
    assert other.finish().status == 0
    assert run("kill -KILL $PPID", "--audit").status == -signal.SIGKILL


def test_root_cannot_pull_the_owner_in(needs):
    needs("nsdelegate")
    assert run(f"echo $PPID > {system.cgroup_mount()}/cgroup.procs").status != 0


def test_ordinary_root_work_succeeds():
    script = """set -e
        touch f; chown 1:1 f; chmod 4750 f; setcap cap_net_bind_service=p f; mknod null c 1 3
        setpriv --reuid 1 --regid 1 --clear-groups id -u
        chroot / true; ulimit -n 256; strace -o /dev/null true; unshare -Urn true
        sleep 99 & kill $!"""
    result = run(script)
    assert (result.status, result.stdout) == (0, "1\n"), result.stderr


def test_the_store_cannot_be_reached_by_another_mount_or_moved_away(monkeypatch):
    os.makedirs("above/state")
    os.mkdir("second")
    system.mount("above", "second", flags=system.MS_BIND)
    monkeypatch.setenv("PORTCULLIS_STATE_DIR", os.path.abspath("above/state"))
    script = "test -e second/state/events.db && echo seen\n"
    script += "mv above moved && mv moved above && echo moved"
    assert run(script).stdout == ""
    assert run(script, "--audit").stdout == "seen\nmoved\n"
    portcullis("unload")
    system.unmount(Path("second"))


def test_a_failed_command_is_told_which_socket_was_closed_and_how_to_open_it():
    def list_keys(**options):
        return run(["ssh-add", "-l"], popen={"env": environment}, **options)

    path = os.path.abspath("agent")
    environment = {**os.environ, "SSH_AUTH_SOCK": path}
    with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            closed, opened = list_keys(), list_keys(sockets=[path])
            named = run(["curl", "--unix-socket", path, "http://a.test/"])
            fine = run(["true"], popen={"env": environment})
        finally:
            agent.terminate()
    advice = "is closed to the session; permit it with its path in network.sockets"
    assert f"the socket {path} (SSH_AUTH_SOCK) {advice}" in closed.stderr
    assert f"the socket {path} {advice}" in named.stderr
    assert "no identities" in opened.stdout and path not in opened.stderr + fine.stderr


@pytest.mark.parametrize(
    "path, alerts",
    [
        ("/run/nscd/socket", []),
        ("/var/run/nscd/socket", []),
        ("/run/systemd/resolve/io.systemd.Resolve", []),
        ("/run/systemd/userdb/io.systemd.Machine", []),
        ("/run/systemd/resolve/io.systemd.Resolve.Monitor", ["helper_socket"]),
        ("/run/systemd/private", ["helper_socket"]),
    ],
)
def test_a_socket_that_libc_tries_by_itself_is_closed_with_no_alert(needs, path, alerts):
    needs("guard-hooks")
    script = 'echo ready; read line; "$@" || echo refused'
    result = Run(["sh", "-c", script, "sh", *dial(path)], "--fail-on-deny")
    assert result.readline() == "ready"
    with mock_daemon(path) as daemon:
        assert result.finish().stdout == "refused\n" and not was_called(daemon)
    assert (result.alerts(), result.status) == (alerts, 123 if alerts else 0)
