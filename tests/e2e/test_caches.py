"""Real tools that share a cache, under the example policies."""

import os
import tempfile
from pathlib import Path

import pytest
from caches import GIT, Origin, fitted
from files import done, write, writers
from harness import Run, portcullis
from lab import packages
from lab.system import sh

PUBLISHERS = {
    "npm": packages.publish_npm,
    "pip": packages.publish_wheel,
    "cargo": packages.publish_crate,
    "go": packages.publish_go,
}

pytestmark = [pytest.mark.heavy, pytest.mark.only("best")]


class Tool:
    def __init__(self, name, lab, www, cache):
        self.name, self.lab, self.www, self.cache = name, lab, www, cache
        self.policy = fitted(f"policies/{name}.yaml", Path.cwd())
        os.symlink(cache, "mirror.git" if name == "git-mirror" else name)
        self.url = f"http://{packages.HOST}/{www.name}/"
        for package in ("one", "two") if name in PUBLISHERS else ():
            PUBLISHERS[name](www, package)
        if name == "git-mirror":
            self.origin = Origin(www)
            self.origin.mirror(cache)
            for branch in ("one", "two"):
                self.origin.commit(f"refs/heads/{branch}", name=branch)

    def command(self, thing):
        return getattr(self, self.name.replace("-", "_"))(thing)

    def npm(self, thing):
        npm = packages.npm(self.lab, self.www)
        return f"echo {{}} >package.json; {npm} --cache {self.cache} install {thing}"

    def pip(self, thing):
        return f"{packages.pip(self.lab, self.www)} --cache-dir {self.cache} {thing}"

    def ccache(self, thing):
        return f"echo 'int {thing};' >a.c; CCACHE_DIR={self.cache} ccache gcc -c a.c"

    def cargo(self, thing):
        return f"""export CARGO_HOME={self.cache} CARGO_REGISTRIES_LAB_INDEX=sparse+{self.url}
            cargo init --vcs none --lib --name app &&
            cargo add --registry lab {thing} && cargo check"""

    def go(self, thing):
        return f"""export GOMODCACHE={self.cache} GOCACHE={self.cache} GOPROXY={self.url}
            echo 'package app; import _ "example.test/{thing}"' >a.go
            export GOSUMDB=off GOFLAGS=-modcacherw
            go mod init app && go get example.test/{thing}@v1.0.0 && go build"""

    def git_mirror(self, thing):
        fetch = f"git -C {self.cache} fetch origin {thing}:{thing}"
        return f"{fetch} && git -C {self.cache} archive {thing} >/dev/null"

    def start(self, group, script):
        place = {"cwd": tempfile.mkdtemp(dir=".")}
        return Run(script, "--policy", self.policy, "--group", group, popen=place)

    def job(self, group, thing):
        job = self.start(group, self.command(thing)).finish()
        assert job.status == 0, job.stderr
        return job


@pytest.mark.parametrize("name", ["npm", "pip", "ccache", "cargo", "go", "git-mirror"])
def test_a_warm_cache_is_quiet_within_a_group_and_names_the_writer_across(lab, www, volume, name):
    tool = Tool(name, lab, www, volume)
    first, second, warm = tool.job("a", "one"), tool.job("a", "two"), tool.job("a", "one")
    assert [job.events(alert=True) for job in (first, second, warm)] == [[], [], []]
    assert first.name in writers(warm, "consume") and not warm.events("foreign")

    other = tool.job("b", "two")
    assert second.name in writers(other) and len(other.events("taint")) == 1
    if name in ("npm", "pip", "ccache"):  # the others have files that every job needs
        assert writers(other) == {second.name} and not tool.job("a", "one").events(alert=True)
    note = tool.start("a", f"touch {volume}/NOTE").finish()
    assert [event["finding"] for event in note.events(alert=True)] == ["unexpected_name"]


@pytest.mark.parametrize(
    "name, planting, path",
    [
        (
            "git-mirror",
            "install /usr/bin/true hooks/reference-transaction",
            "hooks/reference-transaction",
        ),
        ("git-mirror", "git config core.fsmonitor false", "config"),
        ("git-mirror", "echo . >commondir", "commondir"),
        ("ccache", "echo 'prefix_command = env' >ccache.conf", "ccache.conf"),
        ("cargo", "echo '[build]' >config.toml", "config.toml"),
    ],
)
def test_what_names_a_program_is_foreign_even_within_a_group(
    lab, www, volume, name, planting, path
):
    tool = Tool(name, lab, www, volume)
    planter = tool.start("agents", f"cd {volume} && {planting}").finish()
    (taint,) = tool.job("agents", "one").events("taint")
    assert (taint["path"], taint["writer"]) == (path, planter.name)


def test_the_upkeep_of_a_mirror_raises_no_alert(lab, www, volume):
    tool = Tool("git-mirror", lab, www, volume)
    script = f"""set -e; git -C {volume} remote update --prune; git clone {volume} work; cd work
        {GIT} commit --allow-empty -m pushed; git push origin HEAD:pushed; cd {volume}
        git repack -adb; git multi-pack-index write; git commit-graph write --reachable --split
        git gc --cruft; git maintenance run --task=loose-objects
        git update-server-info; git fsck"""
    for job in (tool.start("a", script).finish() for _ in range(2)):
        assert (job.status, job.events(alert=True)) == (0, []), job.stderr


def test_of_forty_jobs_only_those_that_took_the_tainted_ones_output_are_tainted(lab, www, volume):
    """All compile a common file and one of their own, so all share counters and directories."""
    tool = Tool("ccache", lab, www, volume)
    tool.job("ci", "common")
    done(volume, write, volume / "note")

    def script(n):
        own = tool.command(f"own{n}")
        if n == 0:
            return f"echo; read _; cat {volume}/note; {tool.command('bad')}; echo; {own}"
        last = tool.command("bad" if n % 10 == 0 else "common")
        return f"echo; read _; {own}; {tool.command('common')}; read _; {last}"

    jobs = [tool.start("ci", script(n)) for n in range(40)]
    for job in jobs:
        job.readline()
    for job in jobs:
        job.tell()
    jobs[0].readline()
    for job in jobs[1:]:
        job.tell()
    assert [job.finish().status for job in jobs] == [0] * 40
    assert all(job.events("session_end") for job in jobs), {job.stderr for job in jobs}
    assert [n for n, job in enumerate(jobs) if job.events("taint")] == [0, 10, 20, 30]
    assert all(writers(jobs[n]) == {jobs[0].name} for n in (10, 20, 30))
    assert not any(job.events("lost") for job in jobs)


def test_a_poisoned_npm_cache_is_cleaned_and_the_rest_stays_warm(lab, www, volume):
    def install(thing, group="ci"):
        lab.web.requests.clear()
        place = Path(thing).resolve()
        npm = f"{packages.npm(lab, www)} --cache {volume} --no-audit --no-update-notifier"
        job = tool.start(group, f"cp {place}/package*.json .; {npm} ci").finish()
        assert job.status == 0, job.stderr
        return job, {path.rpartition("/")[2] for _, path in lab.web.requests}

    tool = Tool("npm", lab, www, volume)
    for thing in ("one", "two"):
        os.mkdir(thing)
        lock = f"{packages.npm(lab, www)} --cache $PWD/own install --package-lock-only {thing}"
        sh("sh", "-c", f"echo {{}} >package.json; {lock}", cwd=thing)
    install("one")
    poisoner, _ = install("two", "fork")
    exposed, _ = install("two")
    bystander, _ = install("one")
    assert exposed.events("taint") and not bystander.events("taint")
    found = portcullis("trace", "--exposed", "--session", poisoner.name).stdout
    assert found.split() == [exposed.events()[0]["session_id"]]

    writer = ["--writer", poisoner.name, "--tainted"]
    assert portcullis("volume", "quarantine", volume, *writer).returncode == 0
    for thing, downloads in [("one", set()), ("two", {"two.tgz"})]:
        job, requests = install(thing)
        assert not job.events(alert=True) and requests == downloads
