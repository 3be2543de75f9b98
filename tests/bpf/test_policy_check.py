# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""`policy check` warns of what `run` would refuse on this kernel."""

import json
from pathlib import Path

import pytest
from harness import portcullis


@pytest.mark.only("best", "fsnotify")
@pytest.mark.parametrize(
    "key, settings",
    [
        ("volumes", {"write": "deny"}),
        ("volumes", {"foreign": "deny"}),
        ("volumes", {"foreign": "miss"}),
        ("volumes", {"paths": [{"match": "bin", "exec": "deny"}]}),
        ("volumes", {"write": "deny", "mode": "audit"}),
        ("secrets", {"read": "deny"}),
    ],
)
def test_check_warns_of_a_denial_just_where_run_refuses_it(volume, key, settings):
    Path("policy.json").write_text(json.dumps({key: [{"path": str(volume), **settings}]}))
    checked = portcullis("policy", "check", "policy.json")
    ran = portcullis("run", "--policy", "policy.json", "--", "true")
    assert checked.returncode == 0
    assert ("so it cannot" in checked.stderr) == ("so it cannot" in ran.stderr)
    assert bool(checked.stderr) == bool(ran.returncode)


def test_without_root_check_says_that_it_cannot_tell():
    Path("policy.json").write_text(json.dumps({"volumes": [{"path": "/v", "foreign": "deny"}]}))
    checked = portcullis("policy", "check", "policy.json", user="nobody")
    assert checked.returncode == 0 and "check as root" in checked.stderr
