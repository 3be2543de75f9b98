# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Today's programs can take over the maps that each release pinned."""

import warnings

import pytest
from released import RELEASES
from released.layout import Comparison, Layout, of_today

pytestmark = pytest.mark.rootless


@pytest.fixture(scope="module")
def today():
    return of_today()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_layout_is_kept_or_else_never_taken_over(release, today):
    released = Layout((release / "layout").read_text())
    comparison = Comparison(released, today)
    assert today.is_taken_over and released.entries["map"]
    if not released.is_taken_over:
        assert release.name == "0.1.0-a51c9c0" and comparison.faults
        return
    assert sorted(comparison.faults) == []
    if comparison.renamed:
        warnings.warn(f"{release.name} has old names; in tests/, run python3 -m released.layout")


SAMPLE = """\
program control syscall 8
map table hash 1 8 entry
struct entry 32
\t0 first 4
\t4 second 4
\t8 inner part
\t16 text 1[8]
\t24 last 2
struct part 4
\t0 low 2
\t2 high 2
enum state
\t0 IDLE
\t1 BUSY
"""


def changed(changes):
    text = SAMPLE
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def compare(changes):
    return Comparison(Layout(SAMPLE), Layout(changed(changes)))


@pytest.mark.parametrize(
    "changes, fault",
    [
        ({"0 first": "4 first", "4 second": "0 second"}, "entry.first moved from 0 to 4"),
        ({"0 first": "4 renamed", "4 second": "0 second"}, "entry.second moved from 4 to 0"),
        ({"inner": "renamed", "0 low": "2 low", "2 high": "0 high"}, "part.low moved from 0 to 2"),
        ({"last 2": "renamed 4"}, "entry.last had 2 bytes, and has 4"),
        ({"\t24 last 2\n": ""}, "entry.last is no longer at 24"),
        ({"1[8]": "1[7]"}, "entry.text has another type or length"),
        ({"entry 32": "entry 40"}, "map table had 32 bytes, and has 40"),
        ({"hash 1 8": "hash 1 4"}, "map table had 8 bytes, and has 4"),
        ({"hash 1": "hash 0"}, "map table was hash 1, and is hash 0"),
        ({"map table": "map other"}, "map table is gone"),
        ({"state": "mode", "IDLE": "FREE", "1 BUSY": "2 TAKEN"}, "enum state is gone"),
        ({"control": "other"}, "program control is gone"),
        ({"1 BUSY": "1 NEW\n\t2 BUSY", "state": "renamed"}, "state.BUSY moved from 1 to 2"),
    ],
)
def test_a_change_of_layout_is_named(changes, fault):
    assert fault in compare(changes).faults


def test_additions_in_padding_and_at_the_end_of_an_enum_pass():
    added = {
        "last 2": "last 2\n\t26 new 2",
        "part 4": "part 8\n\t4 more 4",
        "BUSY": "BUSY\n\t2 NEW",
    }
    comparison = compare(added)
    assert not comparison.faults and not comparison.renamed


def test_renames_pass_and_only_names_are_refreshed():
    members = {"first": "one", "IDLE": "FREE", "BUSY": "TAKEN"}
    comparison = compare({"entry": "row", "state": "mode", **members})
    assert not comparison.faults
    assert comparison.with_new_names() == changed(members)
