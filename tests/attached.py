# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Cgroups that exist before their sessions do."""

import itertools
import json
import os
from pathlib import Path

from harness import InCgroup, portcullis, select_events, stored
from lab import system

numbers = itertools.count()


def policy_file(policy=None, **network):
    path = Path(f"policy-{next(numbers)}.json").resolve()
    path.write_text(json.dumps({"network": network, **(policy or {})}))
    return path


def reload(session, policy=None, **network):
    done = portcullis("reload", session.id, "--policy", policy_file(policy, **network))
    assert done.returncode == 0, done.stderr
    return done


class Cgroup(InCgroup):
    """It is removed at the test's end."""

    made = []

    def __init__(self, parent=None, name=None):
        parent = parent or Path(os.environ["LAB_CGROUP"])
        self.name = name or f"group{next(numbers)}"
        self.cgroup = parent / self.name
        self.cgroup.mkdir()
        self.made.append(self)

    @property
    def path(self):
        """As /proc/PID/cgroup and a config have it."""
        return f"/{self.cgroup.relative_to(system.cgroup_mount())}"

    def attach(self, *flags, policy=None, **network):
        file = policy_file(policy, **network)
        done = portcullis("attach", "--cgroup", self.cgroup, "--policy", file, *flags)
        assert done.returncode == 0, done.stderr
        self.id, self.stderr = done.stdout.strip(), done.stderr
        return self

    def detach(self):
        done = portcullis("detach", self.id)
        assert done.returncode == 0, done.stderr

    def remove(self):
        if self.cgroup.exists():
            system.remove_cgroup(self.cgroup)

    def events(self, kind=None, **fields):
        """So far."""
        return select_events(stored("--session", self.id), kind, **fields)
