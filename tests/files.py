"""Sessions that share a volume."""

import base64
import os
import time
from harness import Session
from lab import system

DEPTH_MAX = 3072


def write(path, mode="wb", data=b"x"):
    with open(path, mode, buffering=0) as file:
        file.write(data)


def append(path):
    write(path, "ab")


def read(path):
    with open(path, "rb") as file:
        return file.read()


def exchange(one, other):
    at_fdcwd, rename_exchange = -100, 2
    system.check(
        system.libc.renameat2(at_fdcwd, bytes(one), at_fdcwd, bytes(other), rename_exchange)
    )


def descend(top, depth, make=False):
    """Changes to the directory that is so many levels below `top`."""
    for name in [top] + ["d"] * depth:
        if make:
            os.mkdir(name)
        os.chdir(name)


def next_tick(path):
    """Waits until a change would give the file another ctime."""
    coarse = 5  # CLOCK_REALTIME_COARSE
    system.wait_for(lambda: time.clock_gettime_ns(coarse) > os.lstat(path).st_ctime_ns)


def member(volume, group=None, *flags, keep=(), secrets=(), network=None, **settings):
    """A session with one volume, named `cache`. Other keywords are keys of that volume."""
    policy = {
        "group": group,
        "volumes": [{"path": str(volume), "name": "cache", **settings}],
        "secrets": list(secrets),
        "tainted": {"allow": list(keep)},
    }
    return Session(*flags, policy=policy, **(network or {}))


def done(volume, function, *args, group=None, **settings):
    """A session that has called the function, and ended."""
    session = member(volume, group, **settings)
    session.result = session(function, *args)
    return session.finish()


def taken(session, kind="foreign"):
    return [(e["op"], e["path"], e["writer"]) for e in session.events(kind)]


def writers(session, kind="foreign"):
    return {e["writer"] for e in session.events(kind)}


def make_noise(volume, count):
    """Makes so many events that hardly compress, of about 200 bytes each in the store."""
    name = volume / "noise"
    write(name)
    for _ in range(count):
        name = name.rename(volume / base64.urlsafe_b64encode(os.urandom(189)).decode())
    name.unlink()
