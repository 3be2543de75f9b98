"""A sandbox inside a session can mount a /proc of its own, and root gains nothing by that."""

import os
import shutil
import subprocess
from errno import EPERM
from pathlib import Path

import pytest
from harness import portcullis, run

SANDBOX = "bwrap --unshare-user --unshare-pid --ro-bind / / --dev /dev --proc /proc".split()
NEW_PROC = "unshare --user --map-root-user --pid --fork --mount-proc".split()
SYSRQ = Path("/proc/sysrq-trigger")

# The host name is set to what it is, and "h" only logs the list of keys.
WRITE = """open(F, "+<", $ARGV[0]) or open(F, ">", $ARGV[0]) or print($! + 0), exit;
    print syswrite(F, $ARGV[1]) ? 0 : $! + 0"""


@pytest.fixture
def own_proc(needs):
    if SYSRQ.exists():
        needs("guard-hooks")
        if "PREEMPT" in os.uname().version and not any(
            f"Dynamic Preempt: {mode}" in subprocess.getoutput("dmesg")
            for mode in ("none", "voluntary")
        ):
            pytest.skip("this kernel has sysrq-trigger, and may skip the hook that guards it")


@pytest.fixture
def gains_root(lab):
    """What follows `run` for a user who becomes root, as with sudo, and executes further words."""
    shutil.chown(shutil.copy(shutil.which("setpriv"), "become"), 0, 61001)
    os.chmod("become", 0o4750)
    yield "--user 61001:61001 -- ./become --reuid 0 --regid 0 --clear-groups".split()
    os.unlink("become")


def test_a_users_bubblewrap_works(own_proc):
    result = run([*SANDBOX, "sh", "-c", "id -u; echo /proc/[0-9]*"], "--user", "61001")
    assert (result.status, result.stdout) == (0, "61001\n/proc/1 /proc/2\n"), result.stderr
    assert not result.alerts()


def test_it_works_on_any_kernel_for_a_user_who_cannot_become_root():
    words = ["portcullis", "run", "--user", "61001", "--", *SANDBOX, "true"]
    assert subprocess.run(["setpriv", "--no-new-privs", *words]).returncode == 0


def test_root_cannot_write_to_the_kernels_controls_through_a_new_proc(own_proc, gains_root):
    writes = {"/proc/sys/kernel/hostname": os.uname().nodename}
    writes.update({str(SYSRQ): "h"} if SYSRQ.exists() else {})
    for path, text in writes.items():
        command = ["unshare", "--uts", "portcullis", "run", "--quiet"]
        for flags, outcome in ([], EPERM), (["--audit"], 0):
            words = [*command, *flags, *gains_root, *NEW_PROC, "perl", "-e", WRITE, path, text]
            done = subprocess.run(words, capture_output=True, text=True)
            assert done.stdout == str(outcome), done.stderr


def test_root_gets_no_new_proc_in_which_sysrq_trigger_can_be_opened(gains_root):
    command = [*NEW_PROC, "sh", "-c", f"test -e {SYSRQ} && : > {SYSRQ}"]
    assert portcullis("run", *gains_root, *command).returncode != 0
    audited = portcullis("run", "--audit", *gains_root, *command)
    assert (audited.returncode == 0) == SYSRQ.exists()


def test_root_gets_no_new_proc_at_all_if_the_command_starts_as_root():
    assert [run([*NEW_PROC, "true"], *flags).status for flags in ([], ["--audit"])] == [1, 0]


def test_no_mount_of_proc_in_the_session_has_writable_controls(gains_root):
    script = """for point in $(findmnt -rnt proc -o TARGET); do
            test -w $point/sys/kernel/core_pattern && echo $point
            unshare -Urm sh -c "umount -l ${point%/*}; test -w $point/sys/kernel/core_pattern" &&
                echo $point
        done"""
    assert portcullis("run", *gains_root, "sh", "-c", script).stdout == ""
    assert "/proc" in portcullis("run", "--audit", *gains_root, "sh", "-c", script).stdout.split()
