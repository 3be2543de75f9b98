# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Tests for the guests of tests/platforms/run."""
