# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""`npm install` and `git clone` into a volume, with nothing cached and with all of it."""

import os
from pathlib import Path

from lab.caches import TOOLS, start_nginx
from lab.packages import publish_npm
from lab.system import sh

from .compare import Round, compare
from .rig import NAME, BenchLab, timed, under

ORIGIN = "server {{ listen 443 ssl; root {work}; }}"
NPM = "npm install --silent --no-audit --no-fund --no-update-notifier --ignore-scripts"
NPM += " --prefer-offline"


def publish_packages() -> str:
    """The packages that verdaccio is made of. Returns a manifest that asks for them all."""
    home = TOOLS / "verdaccio"
    Path("npm").mkdir()
    names = []
    for manifest in sorted((home / "node_modules").glob("*/package.json")):
        names.append(manifest.parent.name)
        publish_npm(Path("npm"), names[-1], manifest.parent)
    assert len(names) > 200, f"{home} does not hold its packages"
    return '{"dependencies": {%s}}' % ",".join(f'"{name}": "1.0.0"' for name in names)


def publish_repository() -> None:
    git = "git -c user.name=bench -c user.email=bench@example.com --git-dir=tree.git"
    sh("git", "init", "--quiet", "--bare", "tree.git")
    sh("sh", "-c", f"{git} --work-tree=/usr/include add . && {git} --work-tree=. commit -qm tree")
    sh("git", "-C", "tree.git", "repack", "-adq")


def contest(title: str, job: list[object], script: str, cached: str) -> None:
    """Each contender has a directory of its own, with a cache that an earlier turn has filled."""

    def turn(prefix: list[object], place: str, cold: bool) -> Round:
        inside = [*prefix, "env", "--chdir", place, "sh", "-c"]

        def once() -> float:
            sh(*inside, "rm -rf work cache" if cold else f"rm -rf work; {cached}")
            return timed(*inside, script)

        return once

    for state, cold in ("cold", True), ("warm", False):
        turns = {"unmonitored": turn([], "plain", cold), "in a volume": turn(job, "volume", cold)}
        compare(f"{title}, {state}, with the session's start and end", "ms", 9, turns)


def main(lab: BenchLab) -> None:
    lab.make_certificate()
    start_nginx(lab, 443, ORIGIN.format(work=os.getcwd()))
    nginx = lab.daemons[-1]
    for place in "plain", "volume":
        Path(place).mkdir()
    job = under(
        group="ci", network={"allow": [NAME]}, volumes=[{"path": os.path.abspath("volume")}]
    )
    Path("package.json").write_text(publish_packages())
    publish_repository()

    source = f"--cafile={lab.certificate} --registry=https://{NAME}/npm/"
    npm = f"env -i HOME=$PWD PATH=$PATH {NPM} {source} --prefix=work --cache=cache"
    title = f"`npm install` of {len(list(Path('npm').glob('*.tgz')))} packages"
    contest(title, job, f"mkdir work && cp ../package.json work && {npm}", "true")
    origin = f"file://{os.getcwd()}/tree.git"
    clone = f"git clone --quiet --reference-if-able cache/mirror {origin} work 2>/dev/null"
    mirror = f"test -d cache/mirror || git clone --quiet --mirror {origin} cache/mirror"
    contest("`git clone` of /usr/include", job, clone, mirror)
    nginx.terminate()
