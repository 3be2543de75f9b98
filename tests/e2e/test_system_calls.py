"""
The system call filter of `run`. Each test does the same in audit mode, which has no filter, to show
that the call would otherwise have its effect.
"""

import ctypes
import fcntl
import os
import signal
import socket
import sys
import termios
from errno import EAFNOSUPPORT, ENOTTY, EOPNOTSUPP, EPERM
from pathlib import Path

import i386
import pytest
from harness import portcullis, run
from lab import pinned, system
from lab.lab import ALLOWED, SINK_PORT
from lab.system import sh

SYS_SOCKET, SYS_SENDTO = 1, 11
MAP_CREATE, MAP_LOOKUP_ELEM, MAP_TYPE_ARRAY = 0, 1, 2
FIBMAP, FS_IOC_GETVERSION = 1, 0x80087601
FS_IOC_SETVERSION, EXT4_IOC_SETVERSION = 0x40087602, 0x40086604
EXT4_IOC_MOVE_EXT, XFS_IOC_SWAPEXT, BTRFS_IOC_SNAP_CREATE = 0xC028660F, 0xC0C0586D, 0x50009401


def perl(call, setup=""):
    """A command that exits with the call's errno, or with 0."""
    return ["perl", "-e", f"{setup}; exit({call} ? 0 : $! + 0)"]


def status_of(command, *flags, stdin):
    return portcullis("run", *flags, "--", *command, stdin=stdin).returncode


def test_a_bpf_map_cannot_be_changed_even_with_its_descriptor():
    def value_after(*flags):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(ours, [b"."], [table])
            assert status_of([sys.executable, "-Sc", code], *flags, stdin=theirs) == 0
        key, value = ctypes.c_uint32(0), ctypes.c_uint32()
        addresses = ctypes.addressof(key), ctypes.addressof(value)
        system.check(pinned.bpf(MAP_LOOKUP_ELEM, table, *addresses))
        return value.value

    code = f"""if True:
        import ctypes as c, socket
        (table,) = socket.recv_fds(socket.socket(fileno=0), 1, 1)[1]
        key, value = c.c_uint32(0), c.c_uint32(7)
        request = (c.c_uint64 * 4)(table, c.addressof(key), c.addressof(value))
        c.CDLL(None).syscall({pinned.SYS_BPF}, {pinned.MAP_UPDATE_ELEM}, request, 32)"""
    # One entry, whose key and value have four bytes each.
    table = system.check(pinned.bpf(MAP_CREATE, MAP_TYPE_ARRAY | 4 << 32, 4 | 1 << 32))
    assert (value_after(), value_after("--audit")) == (0, 7)
    os.close(table)


@pytest.mark.parametrize("bits", [64, 32])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["KILL", "STOP"])
def test_a_shared_descriptor_cannot_be_made_to_kill_or_stop_its_owner(number, bits):
    if bits == 32:
        command = [i386.program((i386.FCNTL64, 0, fcntl.F_SETSIG, int(number)))]
    else:
        command = perl(f"fcntl(STDIN, {fcntl.F_SETSIG}, {int(number)})")
    with open(os.devnull) as shared:
        status = status_of(command, stdin=shared)
        assert fcntl.fcntl(shared, fcntl.F_GETSIG) == 0 and status == EPERM
        assert status_of(command, "--audit", stdin=shared) == 0
        assert fcntl.fcntl(shared, fcntl.F_GETSIG) == number


@pytest.mark.parametrize("entry", ["socket", "socketcall"])
def test_a_32_bit_program_makes_no_other_family(entry):
    packet = (int(socket.AF_PACKET), int(socket.SOCK_RAW), 0)
    call = (i386.SOCKET, *packet) if entry == "socket" else (i386.SOCKETCALL, SYS_SOCKET, "args")
    program = i386.program(call, data=["args: .long {}, {}, {}".format(*packet)])
    command = ["unshare", "-Urn", program]  # in namespaces of its own it has the capability
    assert (run(command).status, run(command, "--audit").status) == (EAFNOSUPPORT, 0)


def test_socketcall_makes_no_socket_at_all_as_the_filter_cannot_see_its_family(lab):
    program = i386.program(
        (i386.CLOSE, 0),
        (i386.SOCKETCALL, SYS_SOCKET, "make"),
        (i386.SOCKETCALL, SYS_SENDTO, "send"),
        data=[
            f"make: .long {socket.AF_INET:d}, {socket.SOCK_DGRAM:d}, 0",
            "send: .long 0, text, 8, 0, to, 16",
            'text: .ascii "smuggled"',
            f"to: .short {socket.AF_INET:d}, {socket.htons(SINK_PORT)}",
            f".byte {ALLOWED.replace('.', ', ')}",
            ".quad 0",
        ],
    )
    status = run([program], allow=[ALLOWED]).status
    assert not lab.wire.carried(b"smuggled") and status == EAFNOSUPPORT
    assert run([program], "--audit").status == 0
    system.wait_for(lambda: lab.wire.carried(b"smuggled"))


def test_the_filter_refuses_families_whether_or_not_the_kernel_has_them():
    """The kernel rejects this type before it looks at the family, or asks a security hook."""
    code = f"print join ' ', grep {{ !socket(S, $_, 0x70, 0) && $! != {EAFNOSUPPORT} }} 0..40"
    assert run(["perl", "-e", code]).stdout == "1 2 10 16"
    assert len(run(["perl", "-e", code], "--audit").stdout.split()) == 41


def test_only_unix_sockets_come_in_pairs():
    """The kernel has no pairs of IP sockets, so the error shows who has refused."""
    command = perl(f"socketpair(A, B, {socket.AF_INET:d}, {socket.SOCK_STREAM:d}, 0)")
    assert (run(command).status, run(command, "--audit").status) == (EAFNOSUPPORT, EOPNOTSUPP)


@pytest.mark.only("best")
@pytest.mark.parametrize("number", [termios.TIOCLINUX, XFS_IOC_SWAPEXT], ids=["console", "xfs"])
def test_an_ioctl_is_refused_before_any_driver_sees_it(volume, number):
    command = perl(f"ioctl(STDIN, {number}, $bytes)", "$bytes = 'x' x 256")
    statuses = [run(command, "--volume", volume, *flags).status for flags in ([], ["--audit"])]
    assert statuses == [EPERM, ENOTTY]


@pytest.fixture
def ext4(backend):
    """A volume with no checksums, which would keep a generation from being set."""
    sh("mkfs.ext4", "-q", "-O", "^has_journal,^metadata_csum", "image", "4M")
    os.mkdir("volume")
    sh("mount", "-o", "loop", "image", "volume")
    yield Path("volume").resolve()
    system.unmount(Path("volume"))


@pytest.mark.only("best")
@pytest.mark.parametrize(
    "change, argument, look",
    [
        (FS_IOC_SETVERSION, "pack('q', 7)", FS_IOC_GETVERSION),
        (EXT4_IOC_SETVERSION, "pack('q', 7)", FS_IOC_GETVERSION),
        (EXT4_IOC_MOVE_EXT, "pack('LLQ4', 0, fileno(DONOR), 0, 0, 1, 0)", FIBMAP),
    ],
    ids=["generation", "ext4 generation", "extents"],
)
def test_a_file_in_a_volume_keeps_its_generation_and_its_blocks(ext4, change, argument, look):
    def state():
        with open(ext4 / "f") as file:
            return fcntl.ioctl(file, look, bytes(8))

    for name in ("f", "donor"):
        with open(ext4 / name, "wb", buffering=0) as file:
            file.write(bytes(4096))
            os.fsync(file.fileno())
    setup = f"open(F, '+<volume/f'); open(DONOR, '+<volume/donor'); $argument = {argument}"
    command, before = perl(f"ioctl(F, {change}, $argument)", setup), state()
    status = run(command, "--volume", ext4).status
    assert state() == before and status == EPERM
    assert run(command, "--volume", ext4, "--audit").status == 0 and state() != before


@pytest.mark.only("best")
def test_the_older_call_for_a_btrfs_snapshot_cannot_fill_a_volume(backend, disks):
    top = disks.mount("btrfs") / Path.cwd().name
    (top / "volume").mkdir(parents=True)
    os.chdir(top)
    sh("btrfs", "subvolume", "create", "live")
    setup = "open(V, 'volume'); open(L, 'live'); $argument = pack('q a4088', fileno(L), 'copy')"
    command = perl(f"ioctl(V, {BTRFS_IOC_SNAP_CREATE}, $argument)", setup)
    status = run(command, "--volume", "volume").status
    assert not os.listdir("volume") and status == EPERM
    assert run(command).status == 0 and os.listdir("volume") == ["copy"]
