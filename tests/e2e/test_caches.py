"""Real tools that share a cache, under the example policies."""

import os
import tempfile
from pathlib import Path

import pytest
from files import done, write, writers
from harness import Run, portcullis
from lab import packages
from lab.system import sh

POLICIES = Path(__file__).parents[2] / "deploy/policies"

pytestmark = [pytest.mark.heavy, pytest.mark.only("best")]


class Tool:
    def __init__(self, name, lab, www, cache):
        self.name, self.lab, self.www, self.cache = name, lab, www, cache
        policy = (POLICIES / f"{name}.yaml").read_text()
        policy = policy.replace("registry.example.com", packages.HOST)
        self.policy = Path(f"{name}.yaml").resolve()
        self.policy.write_text(policy.replace(f"/var/cache/{name}", str(cache)))
        for package in ("one", "two"):
            (packages.publish_wheel if name == "pip" else packages.publish_npm)(www, package)

    def command(self, thing):
        if self.name == "npm":
            npm = packages.npm(self.lab, self.www)
            return f"echo {{}} >package.json; {npm} --cache {self.cache} install {thing}"
        if self.name == "pip":
            return f"{packages.pip(self.lab, self.www)} --cache-dir {self.cache} {thing}"
        return f"echo 'int {thing};' >a.c; CCACHE_DIR={self.cache} ccache gcc -c a.c"

    def start(self, group, script):
        place = {"cwd": tempfile.mkdtemp(dir=".")}
        return Run(script, "--policy", self.policy, "--group", group, popen=place)

    def job(self, group, thing):
        job = self.start(group, self.command(thing)).finish()
        assert job.status == 0, job.stderr
        return job


@pytest.mark.parametrize("name", ["npm", "pip", "ccache"])
def test_a_warm_cache_is_quiet_within_a_group_and_names_the_writer_across(lab, www, volume, name):
    tool = Tool(name, lab, www, volume)
    first, second, warm = tool.job("a", "one"), tool.job("a", "two"), tool.job("a", "one")
    assert [job.events(alert=True) for job in (first, second, warm)] == [[], [], []]
    assert first.name in writers(warm, "consume") and not warm.events("foreign")

    other = tool.job("b", "two")
    assert writers(other) == {second.name} and len(other.events("taint")) == 1
    assert not tool.job("a", "one").events(alert=True)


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
