# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The test programs in C, which are built with the sanitizers."""

import re
from pathlib import Path

import pytest
from lab.lab import BUILD
from lab.system import sh

TESTS = Path(__file__).parents[1]

pytestmark = pytest.mark.rootless


def test_every_unit_test_runs_and_passes():
    sources = "".join(path.read_text() for path in TESTS.glob("unit/test_*.c"))
    summary = sh(BUILD / "tests/unit/run")
    passed = int(re.search(r"^ +tests +\d+ +\d+ +(\d+)", summary, re.M)[1])
    assert passed == len(re.findall(r"^TEST\(", sources, re.M))


@pytest.mark.parametrize("fuzzer", sorted(path.stem for path in TESTS.glob("fuzz/*.c")))
def test_a_fuzzer_takes_its_corpus(fuzzer, tmp_path):
    corpus = TESTS / "fuzz/corpus" / fuzzer
    assert any(corpus.iterdir())
    sh(BUILD / "tests/fuzz" / fuzzer, "-runs=0", corpus, cwd=tmp_path)
