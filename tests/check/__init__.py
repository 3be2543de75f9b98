# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Tests of what is built, which need no root."""
