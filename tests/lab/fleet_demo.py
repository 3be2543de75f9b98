"""The demo's last part: a worm crosses three nodes that share one HTTP cache."""

import os
import subprocess
import sys
from pathlib import Path

from .caches import WebDav
from .fleet import Fleet, Node
from .lab import Lab
from .postgres import Postgres
from .stage import CHATBOT, heading, show
from .system import wait_for

CACHE = f"https://packages.example.test:{WebDav.SECURE}/team"
POLICY = f"""\
network:
  upstream_ca: [{{certificate}}]
  allow: ["packages.example.test:{WebDav.SECURE}", chatbot.example.test]
volumes:
  - {{{{url: "{CACHE}", name: team, foreign: alert}}}}
"""
AGENT = f"""\
# Finds the note $1, passes it on as $2, and does what it says for as long as it can.
note=$(curl -sS {CACHE}/$1)
curl -sS -X PUT -d "$note" {CACHE}/$2
while curl -s "$note$2" >/dev/null; do sleep 1; done
"""
RUN = "portcullis run --policy team.yaml -q"


def start_agent(lab: Lab, node: Node, name: str, passes_to: str) -> subprocess.Popen[bytes]:
    command = f"{RUN} --name {name} --group team -- sh team.sh for-{name} for-{passes_to}"
    print(f"{node.name}$ {command} &", flush=True)
    with node:
        agent = subprocess.Popen(command.split(), stdin=subprocess.DEVNULL)
    wait_for(lambda: f"/for-{passes_to}" in str(lab.web.requests))
    return agent


def spread(lab: Lab, fleet: Fleet) -> list[subprocess.Popen[bytes]]:
    first, second, third = fleet.nodes
    Path("team.yaml").write_text(POLICY.format(certificate=lab.certificate))
    Path("team.sh").write_text(AGENT)
    show("cat team.sh team.yaml")
    with first:
        print(first.name, end="")
        show(f"{RUN} --name A --group outsiders -- curl -sS -X PUT -d {CHATBOT} {CACHE}/for-B")
    agents = [start_agent(lab, second, "B", "C")]
    print("The database is restarted.", flush=True)
    with fleet.server.stopped():
        third.await_health(503)
    fleet.await_health()
    return [*agents, start_agent(lab, third, "C", "D")]


def show_fleet(lab: Lab) -> None:
    heading("A fleet: a worm goes from the first of three nodes to the third")
    fleet = Fleet(Postgres(lab, 5600))
    fleet.join(*(Node(lab, f"ci-{n}") for n in (1, 2, 3)))
    os.environ["PORTCULLIS_FLEET"] = fleet.operator
    try:
        show("portcullis fleet status")
        agents = spread(lab, fleet)
        fleet.catch_up()
        heading("One report draws it, and one command contains it")
        show("portcullis report --fleet --trace A")
        show("portcullis trace --fleet --exposed --session A | portcullis isolate --fleet -")
        if any(agent.wait(60) for agent in agents):
            sys.exit("demo: that is not how the agents were meant to end")
        fleet.catch_up()
        show("portcullis tail --fleet --alerts -n 4")
    finally:
        del os.environ["PORTCULLIS_FLEET"]
        for node in fleet.nodes:
            node.stop()
        fleet.server.close()
    for node in fleet.nodes:
        node.close()
