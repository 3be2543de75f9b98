# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""DNS queries, connections and bulk TCP, beside nftables, dnsmasq and tinyproxy."""

import contextlib
import socket
from pathlib import Path

from lab.lab import ALLOWED, RESOLVER
from lab.system import sh, wait_for

from .compare import compare
from .rig import ALLOW, LOCAL, NAME, PINNED, BenchLab, filtered, turn, under

TABLE = f"table inet bench {{ set allowed {{ type ipv4_addr; elements = {{ {ALLOWED} }}; }}; }}"
CHAIN = f"""table inet bench {{ chain out {{
    type filter hook output priority 0; policy drop;
    ip daddr @allowed accept; ip daddr {RESOLVER} udp dport 53 accept; oif lo accept;
}}; }}"""


def start_peers(lab: BenchLab) -> None:
    sh("nft", "-f", "-", input=TABLE)
    forward = [f"--server={RESOLVER}", "--cache-size=0", "--nftset=/test/4#inet#bench#allowed"]
    lab.start_resolver(LOCAL, *forward)
    Path("allowed").write_text(f"{NAME}\n")
    Path("tinyproxy.conf").write_text(
        f'Port 3129\nListen {LOCAL}\nLogLevel Critical\nLogFile "proxy.log"\n'
        'Filter "allowed"\nFilterDefaultDeny Yes\n'
    )
    lab.start_daemon(*PINNED, "tinyproxy", "-d", "-c", "tinyproxy.conf")
    with socket.socket() as sock:
        wait_for(lambda: sock.connect_ex((LOCAL, 3129)) == 0)


def main(lab: BenchLab) -> None:
    start_peers(lab)
    checked = under(network={"allow": [{"host": ALLOW[0], "max_upload": "1000GiB"}]})
    with contextlib.ExitStack() as stack:
        contenders = {
            "unmonitored": turn(stack, 1000, [], "dns", RESOLVER, NAME),
            "portcullis": turn(stack, 1000, checked, "dns", RESOLVER, NAME),
            "dnsmasq, filling a set": filtered(CHAIN, turn(stack, 200, [], "dns", LOCAL, NAME)),
        }
        compare("An allowed DNS query", "µs", 100, contenders)
    for title, load, count in (
        ("TCP connect and close", "connect", 500),
        ("A MiB of bulk TCP", "upload", 100),
    ):
        with contextlib.ExitStack() as stack:
            contenders = {
                "unmonitored": turn(stack, count, [], load, NAME),
                "portcullis": turn(stack, count, checked, load, NAME),
                "an nftables set": filtered(CHAIN, turn(stack, count, [], load, NAME)),
                "tinyproxy": turn(stack, count // 5, [], load, NAME, LOCAL),
            }
            compare(title, "µs", 100, contenders)
