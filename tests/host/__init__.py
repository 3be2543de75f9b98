# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Tests that take over a whole machine, and so run only in the guest of tests/vm/host."""
