# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A real cluster of one node, in a guest."""
