# SPDX-License-Identifier: GPL-2.0-only OR MIT
from host.machine import is_guest

if is_guest():
    from host.conftest import engine, installed, whole_lab

    assert engine and installed and whole_lab
