# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""A real cluster, in guests."""
