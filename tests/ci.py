"""
Stand-ins for GitHub's Runner.Worker and for gitlab-runner. Each starts our scripts with the
arguments, variables and files that the real one gives them, and reads what the real one reads.
"""

import contextlib
import itertools
import json
import os
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path
from types import SimpleNamespace

from harness import in_child, portcullis, start_child
from lab.system import PATIENCE, libc

DEPLOY = Path(__file__).parents[1] / "deploy/ci"
USER, UID = "runner", 61101
REPOSITORY, SERVER = "acme/app", "git.example.test"
COMMIT, HEAD = "c0ffee" + "0" * 34, "beef" + "0" * 36
NODE = shutil.which("node")
PR_SET_NAME = 15

# For a job in which a.test is inspected under READ_ONLY, and bad.test is merely allowed.
READ_ONLY = {"preset": "read-only"}
TRY_GATEWAY = """curl -sS https://a.test/ https://bad.test/
    curl -sS -o /dev/null -w '%{http_code}' -d x https://a.test/"""
THROUGH_GATEWAY = "hello from the lab\n" * 2 + "403"

numbers = itertools.count()


@contextlib.contextmanager
def runner_host(lab):
    """An account for the runner, and the scripts where it can read them."""
    before = {name: Path("/etc", name).read_text() for name in ("passwd", "group")}
    lab.write_etc("passwd", before["passwd"] + f"{USER}:x:{UID}:{UID}::/tmp:/bin/bash\n")
    lab.write_etc("group", before["group"] + f"{USER}:x:{UID}:\n")
    lab.write_etc("shadow", f"root:*:1::::::\n{USER}:*:1::::::\n")
    yield shutil.copytree(DEPLOY, lab.dir / "ci", dirs_exist_ok=True)
    for name, text in before.items():
        lab.write_etc(name, text)


def write_sudoers(lab, rules=None, path=None):
    """By default the rules that we ship."""
    rules = (rules or (DEPLOY / "github/sudoers").read_text()).replace("/usr/bin", f"{lab.dir}/bin")
    lab.write_etc(
        "sudoers",
        "Defaults env_reset, env_keep += PORTCULLIS_STATE_DIR, !syslog\n"
        f'Defaults secure_path="{path or lab.dir / "bin"}:/usr/sbin:/usr/bin"\n{rules}\n',
    )


def write_config(allow=("a.test",), policy=(), **config):
    """The default config, whose default policy allows `allow`."""
    directory = Path("/etc/portcullis")
    directory.mkdir(exist_ok=True)
    (directory / "p.yaml").write_text(json.dumps({"network": {"allow": allow}, **dict(policy)}))
    (directory / "agent.yaml").write_text(json.dumps({"default": "p.yaml", **config}))


def session(name):
    """What `ps` says of it, after a sweep."""
    rows = json.loads(portcullis("ps", "--all", "--json").stdout)
    return next(row for row in rows if row["session_id"] == name)


def session_in(log):
    return session(re.search(r"session ([0-9a-f]{16}):", log)[1])


def execute(command, env, cwd=None):
    done = subprocess.run(
        [str(word) for word in command],
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=10 * PATIENCE,
    )
    return SimpleNamespace(status=done.returncode, log=done.stdout.decode(errors="replace"))


def call_home(path):
    """What a runner does itself, to a host that no test's policy allows."""
    with urllib.request.urlopen(f"http://bad.test/?{path}", timeout=PATIENCE) as reply:
        return reply.status


def commands_in(log):
    """The workflow commands, in both of the runner's syntaxes, as (name, data)."""
    found = []
    for line in re.split(r"\r\n|\r|\n", log):
        if match := re.match(r"\s*::(\S+?)(?: .*?)?::(.*)", line) or re.search(
            r"##\[(\S+?)(?: .*?)?\](.*)", line
        ):
            data = match[2].replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%")
            found.append((match[1], data))
    return found


def pull_request(source="stranger/app", base=COMMIT):
    head = {"sha": HEAD, "ref": "main", "repo": source and {"full_name": source}}
    return {"pull_request": {"number": 7, "title": "\0", "head": head, "base": {"sha": base}}}


class Worker:
    """Calling it runs `job(worker)` in a new Runner.Worker, and returns what that returns."""

    def __init__(self, event="push", payload=None, **github):
        self.dir = Path(f"runner{next(numbers)}").resolve()
        self.temp, self.workspace = self.dir / "_temp", self.dir / "app"
        self.payload = self.temp / "event.json"
        self.temp.mkdir(parents=True)
        self.workspace.mkdir()
        self.payload.write_text(json.dumps(payload or {}))
        for path in (self.dir, self.temp, self.workspace, self.payload):
            os.chown(path, UID, UID)
        context = {
            "actions": "true",
            "event_name": event,
            "event_path": self.payload,
            "job": "build",
            "ref": "refs/heads/main",
            "repository": REPOSITORY,
            "run_attempt": 1,
            "run_id": 42,
            "server_url": f"https://{SERVER}",
            "sha": COMMIT,
            "workspace": self.workspace,
            **github,
        }
        self.context = {f"GITHUB_{k.upper()}": str(v) for k, v in context.items() if v is not None}
        self.env = {**os.environ, "HOME": str(self.dir), "RUNNER_TEMP": str(self.temp)}
        self.scripts = Path.cwd().parent / "ci/github"
        self.state = {}

    def __call__(self, job, uid=UID):
        return self.begin(job, uid)()

    def begin(self, job, uid=UID):
        """Returns a way to wait for that."""

        def work():
            libc.prctl(PR_SET_NAME, b"Runner.Worker")
            os.setgroups([])
            os.setgid(uid)
            os.setuid(uid)
            return job(self)

        return start_child(work)

    def start(self, *command, env=None):
        """Each step gets new files for its file commands, and the context wins over its `env`."""
        names = ("ENV", "OUTPUT", "PATH", "STATE", "STEP_SUMMARY")
        files = {name: self.temp / f"{name}_{next(numbers)}" for name in names}
        for file in files.values():
            file.touch()
        own = {f"GITHUB_{name}": str(file) for name, file in files.items()}
        done = execute(command, {**self.env, **(env or {}), **self.context, **own}, self.workspace)
        for directory in files["PATH"].read_text().splitlines():
            self.env["PATH"] = f"{directory}:{self.env['PATH']}"
        self.env.update(line.split("=", 1) for line in files["ENV"].read_text().splitlines())
        done.summary = files["STEP_SUMMARY"].read_text()
        done.commands = commands_in(done.log)
        done.state, done.outputs = (
            dict(line.split("=", 1) for line in files[name].read_text().splitlines())
            for name in ("STATE", "OUTPUT")
        )
        return done

    def step(self, script):
        return self.start("bash", "-e", "-c", script)

    def hook(self, name):
        (script,) = self.scripts.glob(f"job-{name}.*")
        return self.start(*([NODE] if script.suffix == ".js" else ["bash", "-e"]), script)

    def hooked(self, *steps):
        """A job on a runner with our hooks, whose steps all have `if: always()`."""
        return self(lambda w: [w.hook("started"), *map(w.step, steps), w.hook("completed")])

    def action(self, stage, **inputs):
        directory = self.scripts / "action"
        manifest = (directory / "action.yml").read_text()
        defaults = dict(re.findall(r'^  ([\w-]+):\n.*\n    default: "?(.*?)"?$', manifest, re.M))
        given = {name.replace("_", "-"): str(value) for name, value in inputs.items()}
        assert set(given) <= set(defaults)
        values = {**defaults, "token": "job-token", "services": "null", **given}
        env = {f"INPUT_{name.upper()}": value for name, value in values.items()}
        env.update({f"STATE_{name}": value for name, value in self.state.items()})
        script = re.search(rf"^  {stage}: (.*)", manifest, re.M)[1]
        done = self.start(NODE, directory / script, env=env)
        self.state.update(done.state)
        return done


class GitLabRunner:
    """Calling it runs `job(runner)` in a new gitlab-runner, as root."""

    BUILD_FAILURE, SYSTEM_FAILURE = 41, 42  # the driver may not count on 1 and 2

    def __init__(self, *options, user=None, variables=None, **git):
        self.dir = Path(f"gitlab{next(numbers)}").resolve()
        self.temp, self.project = self.dir / "temp", self.dir / "project"
        self.project.mkdir(parents=True)
        self.temp.mkdir(0o700)
        os.chown(self.project, UID, UID)
        self.variables = {"CI_PROJECT_DIR": str(self.project), **(variables or {})}
        self.response = self.temp / "response.json"
        url = f"https://gitlab-ci-token:job-token@{SERVER}/{REPOSITORY}.git"
        response = {
            "id": 42,
            "token": "job-token",
            "job_info": {"name": "unit tests", "project_id": 5},
            "git_info": {"repo_url": url, "ref": "main", "ref_type": "branch", "sha": COMMIT} | git,
            "variables": [{"key": key, "value": value} for key, value in self.variables.items()],
        }
        self.response.write_text(json.dumps(response))
        settings = re.findall(
            r"(\w+_(?:exec|args)) = (.*)", (DEPLOY / "gitlab/config.toml").read_text()
        )
        self.config = {key: json.loads(value) for key, value in settings}
        self.config["prepare_args"] += options
        self.config["run_args"][-1] = user or USER

    def __call__(self, job):
        def work():
            libc.prctl(PR_SET_NAME, b"gitlab-runner")
            return job(self)

        return in_child(work)

    def call(self, phase, *args):
        code = self.temp / "build_exit_code"
        env = {
            **os.environ,
            "TMPDIR": str(self.temp),
            "BUILD_FAILURE_EXIT_CODE": str(self.BUILD_FAILURE),
            "SYSTEM_FAILURE_EXIT_CODE": str(self.SYSTEM_FAILURE),
            "BUILD_EXIT_CODE_FILE": str(code),
            "JOB_RESPONSE_FILE": str(self.response),
            **{f"CUSTOM_ENV_{key}": value for key, value in self.variables.items()},
        }
        driver = self.config[f"{phase}_exec"].replace("/usr/share/portcullis/ci", str(DEPLOY))
        done = execute([driver, *self.config[f"{phase}_args"], *args], env, self.temp)
        done.code = int(code.read_text()) if done.status == self.BUILD_FAILURE else None
        return done

    def stage(self, name, commands):
        script = self.temp / f"script{next(numbers)}"
        script.write_text(f"set -e\n(cd {self.project}; {commands}\n) </dev/null\nexit 0\n")
        script.chmod(0o700)
        return self.call("run", script, name)

    def job(self, **stages):
        """Prepares, runs these stages and the one that every job has, and cleans up."""

        def run(_):
            done = {"prepare": self.call("prepare")}
            for name, commands in {**stages, "cleanup_file_variables": ":"}.items():
                done[name] = self.stage(name, commands)
            return SimpleNamespace(**done, cleanup=self.call("cleanup"))

        return self(run)
