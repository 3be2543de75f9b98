# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Filling a session's tables. The functions run in a session whose resolver is the scripted one."""

import itertools

from harness import ask
from lab import dns
from lab.lab import SCRIPTED

PER_ANSWER = 64
SHARE_OF_ADDRESSES, SHARE_OF_ALIASES = 8192, 2048


def address_of(number):
    return f"10.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"


def answer_with_news(lab):
    """Each answer has addresses and aliases that none before it had. AAAA gets no answer."""
    numbers = itertools.count()

    def script(asked):
        if asked[-3] == dns.AAAA:
            return []
        records = []
        for number in itertools.islice(numbers, PER_ANSWER):
            records.append(dns.address(dns.ASKED, address_of(number)))
            if number % (SHARE_OF_ADDRESSES // SHARE_OF_ALIASES) == 0:
                target = bytes(6) + dns.name(f"{number}.test")
                records.append(dns.record(dns.ASKED, dns.SRV, target))
        return [dns.answer(asked, *records)]

    lab.scripted.script = script


def learn_shares(count):
    """Returns the errors."""
    return {ask("a.test", dns.A, SCRIPTED) for _ in range(count * SHARE_OF_ADDRESSES // PER_ANSWER)}
