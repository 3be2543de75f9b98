# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Settings of a volume that are valid, and are unlikely to do what was meant."""

from pathlib import Path

import pytest
from harness import portcullis

pytestmark = pytest.mark.rootless


@pytest.mark.parametrize(
    "settings, warning",
    [
        ("trust: [nobody]", "write 'trust: nobody'"),
        ("private_size: 2GiB", "has no effect"),
        ("paths: {match: /srv/v/config}", "from the volume's top"),
        ("preset: git-mirror, paths: {match: [config, logs], exec: alert}", "takes files from"),
        ("preset: git-mirror, paths: {match: objects, foreign: log}", "takes files from"),
        ("preset: git-mirror, paths: {match: config, exec: alert}", None),
        ("preset: git-mirror, paths: {match: objects, trust: []}", None),
    ],
)
def test_a_doubtful_volume(settings, warning):
    Path("policy").write_text(f"volumes: [{{path: /srv/v, {settings}}}]")
    checked = portcullis("policy", "check", "policy")
    assert checked.returncode == 0
    assert warning in checked.stderr if warning else not checked.stderr


def test_a_policys_own_entry_cannot_drop_the_configs_settings_by_silence():
    shared = "volumes: [{path: /srv/v, write: private}]\ndefault:"
    Path("config").write_text(f"{shared} {{volumes: [{{path: /srv/v, name: v}}]}}")
    assert "would drop its 'write'" in portcullis("agent", "--check", "--config", "config").stderr
    Path("config").write_text(f"{shared} {{volumes: [{{path: /srv/v, write: allow}}]}}")
    assert portcullis("agent", "--check", "--config", "config").returncode == 0
