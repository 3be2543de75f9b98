# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Tests for the guest of `tests/platforms/run current`, which are collected only by name."""
