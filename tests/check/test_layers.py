"""Includes between the directories under user/ go one way, in the order that the docs give."""

import re
from pathlib import Path

import pytest

TOP = Path(__file__).parents[2]

pytestmark = pytest.mark.rootless


def test_a_directory_includes_only_those_above_it_in_the_table():
    order = re.findall(r"^\| `user/(\w+)`", (TOP / "docs/architecture.md").read_text(), re.M)
    assert sorted(order) == sorted(path.name for path in (TOP / "user").iterdir())
    upward = [
        (str(file.relative_to(TOP)), included)
        for file in TOP.glob("user/*/*.[ch]")
        for included in re.findall(r'^#include "(\w+)/', file.read_text(), re.M)
        if included in order[order.index(file.parent.name) + 1 :]
    ]
    assert upward == []
