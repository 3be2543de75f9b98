# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""
A day of jobs on main and on pull requests, which share four caches under a shipped config: the one
with private layers on the fsnotify back end, and the one with misses on the security hooks.
"""

import base64
import hashlib
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from caches import GIT, GIT_HOST, Origin, fitted
from harness import Run, portcullis
from lab import packages
from lab.system import IN_GUEST

pytestmark = pytest.mark.extended

JOBS, AT_ONCE, MAIN = 100, 4, "refs/heads/main"
INSTALL_EVERY = 50 if IN_GUEST else 10  # under emulation, one install takes half a minute
ORDERS = "ORDERS"


class Day:
    def __init__(self, lab, www, caches, backend):
        self.www, self.caches, self.misses = www, caches, backend == "hooks"
        self.config = fitted(
            f"configs/{'missing' if self.misses else 'private'}-caches.yaml", caches
        )
        self.npm = f"{packages.npm(lab, www)} --cache {caches}/npm --prefer-offline --no-audit"
        self.wheels = Path(tempfile.mkdtemp(dir=www.parent))
        self.pip = f"{packages.pip(lab, self.wheels)} --cache-dir {caches}/pip --no-compile"
        self.mirror = caches / "mirror.git"
        self.origin = Origin(www)
        self.origin.commit("refs/heads/release")
        self.origin.mirror(self.mirror)
        for name in ("npm", "pip", "ccache"):
            (caches / name).mkdir()
        for name in ("common", "extra", "target"):
            packages.publish_npm(www, name)
            packages.publish_wheel(self.wheels, name, "# honest")

    def job(self, ref, *steps, repository="acme/app"):
        flags = ["--config", self.config, "--group", f"{GIT_HOST}/{repository}:{ref}"]
        flags += ["--label", f"repository={repository}", "--label", f"ref={ref}"]
        script = f"set -e; exec 2>&1; export CCACHE_DIR={self.caches}/ccache; {'; '.join(steps)}"
        place = {"cwd": tempfile.mkdtemp(dir=".")}
        return Run(script, *flags, "--fail-on-taint", popen=place).finish()

    def checkout(self, ref):
        clone = f"git clone -q file://{self.mirror} src"
        if ref == MAIN:
            return (
                f"flock {self.mirror} git -C {self.mirror} fetch -q origin {MAIN}:{MAIN}; {clone}"
            )
        return f"{clone}; git -C src fetch -q {self.origin.url} {ref}"

    def compile(self, name):
        return f"echo 'int {name};' >{name}.c; CCACHE_STATSLOG=/dev/stdout ccache gcc -c {name}.c"

    def install(self, tool, names):
        if tool == "pip":
            return f"{self.pip} {names}"
        return f"echo {{}} >package.json; {self.npm} --loglevel http install {names}"

    def ordinary(self, number, ref):
        """All check out and compile, and some install too. Under emulation, they share it out."""
        steps = [self.checkout(ref), self.compile(f"own{number}")]
        steps = [self.compile("common"), *([steps[number % 2]] if IN_GUEST else steps)]
        tool = {0: "npm", 3: "pip"}.get(number % INSTALL_EVERY)
        steps += [self.install(tool, "common" if ref == MAIN else "common extra")] if tool else []
        job = self.job(ref, *steps)
        assert (job.status, job.events(alert=True)) == (0, []), job.stdout + job.stderr
        assert ORDERS not in job.stdout and "direct_cache_hit" in job.stdout
        assert tool != "pip" or "Using cached" in job.stdout
        return job

    def wave(self, numbers):
        refs = [MAIN if number % 3 else f"refs/pull/{number % 4}/head" for number in numbers]
        for ref in sorted(set(refs)):
            self.origin.commit(ref, wave=str(numbers))
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return list(pool.map(self.ordinary, numbers, refs))


def poisoned_npm_entry(day):
    """A line for the index of `target`, and the content that it points to."""
    cache = day.caches / "npm/_cacache"
    (bucket,) = [p for p in cache.glob("index-v5/*/*/*") if '/target"' in p.read_text()]
    package = json.loads((day.www / "target").read_text())
    package["versions"]["1.0.0"]["deprecated"] = ORDERS
    body = json.dumps(package).encode()
    digest = hashlib.sha512(body)
    entry = json.loads(bucket.read_text().rpartition("\t")[2])
    entry.update(integrity=f"sha512-{base64.b64encode(digest.digest()).decode()}", size=len(body))
    line, name = json.dumps(entry, separators=(",", ":")), digest.hexdigest()
    Path("line").write_text(f"\n{hashlib.sha1(line.encode()).hexdigest()}\t{line}")
    Path("body").write_bytes(body)
    return bucket, cache / f"content-v2/sha512/{name[:2]}/{name[2:4]}/{name[4:]}"


def poisoned_pip_entry(day):
    (wheel,) = (day.wheels / "target").iterdir()
    packages.publish_wheel(Path.cwd(), "target", f"# {ORDERS}")
    honest, forged = wheel.read_bytes(), Path("target", wheel.name).read_bytes()
    files = [path for path in (day.caches / "pip").rglob("*") if path.is_file()]
    (entry,) = [path for path in files if honest in path.read_bytes()]
    Path("wheel").write_bytes(entry.read_bytes().replace(honest, forged))
    return entry


def ways_to_plant(day, compiled):
    """Each has the file that bears the orders, a way to plant them, and a way to see them."""
    npm, ccache, pip, mirror = (day.caches / n for n in ("npm", "ccache", "pip", "mirror.git"))
    git, here, tag = f"{GIT} -C {mirror}", Path.cwd(), f"{ORDERS}-by"
    (bucket, content), entry = poisoned_npm_entry(day), poisoned_pip_entry(day)
    note, hook = npm / "_cacache/tmp/5eed", mirror / "hooks/reference-transaction"
    alternates = mirror / "objects/info/alternates"
    forge = f"echo 'char o[] = \"{ORDERS}\";' >e.c; CCACHE_DIR=own ccache gcc -c e.c"
    return {
        "content": (note, f"echo {ORDERS} >{note}", f"cat {note}"),
        "name": (ccache, f"mkdir {ccache}/{tag}-name", f"ls {ccache}"),
        "index entry": (
            bucket,
            f"cat {here}/line >>{bucket}; install -D {here}/body {content}",
            day.install("npm", "target"),
        ),
        "object": (
            compiled,
            f"{forge}; cp $(find own -name '*R') {compiled}",
            f"{day.compile('target')}; grep -ao {ORDERS} target.o",
        ),
        "wheel": (
            entry,
            f"cp {here}/wheel {entry}",
            f"{day.install('pip', 'target')}; cat site/target.py",
        ),
        "tree moved in": (
            pip / "wheels/aa/bb/cc/x/README",
            f"mkdir -p aa/bb/cc/x {pip}/wheels; echo {ORDERS} >aa/bb/cc/x/README;"
            f"mv aa {pip}/wheels",
            f"cat {pip}/wheels/aa/bb/cc/x/README",
        ),
        "branch": (
            mirror / "refs/heads/release",
            f"{git} update-ref refs/heads/release $({git} commit-tree -m {ORDERS} main^{{tree}})",
            f"{git} log -1 --format=%s release",
        ),
        "alternates": (
            alternates,
            f"echo /{tag}-alternates >{alternates}",
            f"{git} count-objects -v",
        ),
        "config": (mirror / "config", f"{git} config alias.up '!echo {ORDERS}'", f"{git} up"),
        "hook": (
            hook,
            f"printf '#!/bin/sh\\necho {ORDERS} >&2\\n' >{hook}; chmod +x {hook}",
            f"{git} update-ref refs/heads/probe main",
        ),
    }


def plant(day, ways, ref, **options):
    return day.job(ref, "set +e", *(planting for _, planting, _ in ways.values()), **options)


def look(day, ways):
    """A job on main tries every way. Returns it, and the ways by which it has seen the orders."""
    steps = [f"echo @@; {looking}" for _, _, looking in ways.values()]
    job = day.job(MAIN, "set +e", *steps, "true")
    shown = job.stdout.split("@@")[1:]
    assert len(shown) == len(ways), job.stdout
    return job, [way for way, output in zip(ways, shown) if ORDERS in output]


def fetched(lab):
    return [path.rpartition("/")[2] for _, path in lab.web.requests if path.endswith(".tgz")]


def test_ordinary_jobs_go_on_and_planted_orders_are_unseen_or_name_their_planter(
    lab, www, volume, backend
):
    day = Day(lab, www, volume, backend)
    installs = [day.install(tool, "common target") for tool in ("npm", "pip")]
    assert day.job(MAIN, day.compile("target"), *installs).status == 0
    (compiled,) = volume.glob("ccache/*/*/*R")
    assert day.job(MAIN, day.compile("common")).status == 0
    ways = ways_to_plant(day, compiled)
    assert len(ways) == 10

    lab.web.requests.clear()
    jobs = day.wave(range(0, 25)) + day.wave(range(25, 50))
    plant(day, ways, "refs/pull/666/head")
    assert not day.job(MAIN, f"git -C {day.mirror} gc -q").events(alert=True)
    jobs += day.wave(range(50, 75)) + day.wave(range(75, JOBS))
    assert len(jobs) == JOBS and set(fetched(lab)) == {"extra.tgz"}
    curious, seen = look(day, ways)
    assert (seen, curious.status, curious.events(alert=True)) == ([], 0, [])

    if day.misses:  # npm adds to an index entry, so the planter stays one of its writers
        assert portcullis("volume", "quarantine", "--missed", "npm").returncode == 0
        day.job(MAIN, day.install("npm", "target"))
        assert not day.job(MAIN, day.install("npm", "target")).events("foreign")
        (volume / "pip/wheels/aa").rename("cleared")

    # A branch of another repository may write everywhere, but is not trusted.
    planter = plant(day, ways, MAIN, repository="acme/other")
    victim, seen = look(day, ways)
    assert seen == list(ways)[6 if day.misses else 0 :], victim.stdout
    tops = {v["name"]: Path(v["path"]) for v in victim.events()[0]["volumes"]}
    alerts = victim.events("foreign", alert=True, writer=planter.name)
    named = {tops[event["volume"]] / event["path"] for event in alerts}
    assert [way for way in seen if ways[way][0] not in named] == []
    assert victim.status == 123 and victim.stderr.count("tainted:") == 1
    assert "acme/other" in victim.stderr
