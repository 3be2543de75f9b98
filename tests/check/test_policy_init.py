# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""`policy init`, on homes that are made up here."""

import json
import os
from pathlib import Path

import pytest
from harness import portcullis

pytestmark = pytest.mark.rootless
SECRET = "madeup0123456789"


def init(files, *flags, **variables):
    """The draft in its normal form, and as text. `~/` begins the names of files in the home."""
    home, project = Path("home").resolve(), Path("home/app").resolve()
    project.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        path = home / name[2:] if name.startswith("~/") else project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    options = {"cwd": project, "env": {"PATH": os.environ["PATH"], "HOME": str(home), **variables}}
    done = portcullis("policy", "init", *flags, **options)
    assert done.returncode == 0 and SECRET not in done.stdout + done.stderr, done.stderr
    Path("draft.yaml").write_text(done.stdout)
    checked = portcullis("policy", "check", "--json", os.path.abspath("draft.yaml"), **options)
    assert checked.returncode == 0 and "warning" not in checked.stderr, checked.stderr
    return json.loads(checked.stdout), done.stdout


def hosts(policy):
    """Those of the machine's own settings are left out."""
    rules = [rule for rule in policy["network"]["allow"] if ".test" in rule["host"]]
    return {rule["host"]: rule["http"] for rule in rules}


def presets(policy):
    return {host: http if http == "log" else http["preset"] for host, http in hosts(policy).items()}


def sources(policy):
    return [(c["hosts"], c.get("from", c["env"])) for c in policy.get("credentials", [])]


def volumes(policy):
    return {os.path.relpath(v["path"], "home"): v["preset"] for v in policy["volumes"]}


def test_an_empty_home_gives_a_policy_that_writes_only_the_project():
    policy, _ = init({})
    assert policy["filesystem"]["writable"] == ["."] and not hosts(policy) and not sources(policy)


def test_npm():
    npmrc = f"""registry=https://npm.test/all/
        @acme:registry = https://acme.test:8443/
        //npm.test/all/:_authToken=npm_{SECRET}
        //acme.test:8443/:_authToken=${{ACME_TOKEN}}
        //gone.test/:_authToken=${{UNSET}}
        ; registry=https://old.test/
        """
    files = {"~/.npmrc": npmrc, "~/.npm/a": "", ".npmrc": "cache=/etc\n"}
    policy, text = init(files, ACME_TOKEN=SECRET)
    assert presets(policy) == dict.fromkeys(["npm.test", "acme.test:8443"], "npm-install")
    assert sources(policy) == [(["npm.test"], "~/.npmrc"), (["acme.test:8443"], "ACME_TOKEN")]
    assert policy["credentials"][0]["files"] == ["~/.npmrc"] and volumes(policy) == {".npm": "npm"}
    assert "UNSET, which is not set" in text


def test_pip_and_a_cache_that_is_yet_to_be():
    config = f"""[global]\nindex-url = https://me:{SECRET}%40@pip.test/simple
extra-index-url =\n    https://one.test/\n    https://two.test/\n#index-url=https://old.test\n"""
    other = f"https://me:{SECRET}@three.test/"
    policy, _ = init({"~/.config/pip/pip.conf": config}, PIP_EXTRA_INDEX_URL=other)
    names = ["pip.test", "one.test", "two.test", "three.test"]
    assert presets(policy) == dict.fromkeys(names, "pip-install")
    assert sources(policy) == [
        (["three.test"], "PIP_EXTRA_INDEX_URL"),
        (["pip.test"], "~/.config/pip/pip.conf"),
    ]
    assert policy["filesystem"]["private"] == ["/tmp", "/var/tmp", "/dev/shm", "~/.cache/pip"]


def test_cargo_and_go():
    config = """[registries.acme]\nindex = "sparse+https://crates.test/index/"
[source.mirror]\nregistry = "https://index.test/crates.git"\n"""
    files = {
        "~/.cargo/config.toml": config,
        "~/.cargo/credentials.toml": f'[registries.acme]\ntoken = "{SECRET}"\n',
        "~/.cargo/bin/tool": "",
        "~/.config/go/env": "GOPROXY=https://go.test,https://second.test|direct\n",
        "~/go/pkg/mod/a": "",
    }
    policy, _ = init(files)
    reading = dict.fromkeys(["crates.test", "go.test", "second.test"], "read-only")
    assert presets(policy) == {**reading, "index.test": "git-fetch"}
    assert sources(policy) == [(["crates.test"], "~/.cargo/credentials.toml")]
    assert volumes(policy) == {".cargo": "cargo", "go/pkg/mod": "go"}
    assert policy["filesystem"]["read_only"] == ["~/.cargo"]
    assert policy["filesystem"]["writable"] == [".", "~/.cargo/registry", "~/.cargo/git"]


def test_git_may_push_to_the_projects_remote_and_asks_once_it_is_tainted():
    remotes = '[remote "a"]\n\turl = https://git.test/acme/app.git\n\turl = git@ssh.test:app\n'
    files = {
        ".git/config": remotes,
        "~/.git-credentials": f"https://me:{SECRET}@git.test\nhttps://{SECRET}@other.test\n",
        "~/.netrc": f"machine files.test\n login me\n password {SECRET}\n",
        "~/.ssh/key": "",
    }
    policy, text = init(files)
    pushes = ["POST /acme/app.git/git-receive-pack"]
    assert hosts(policy)["git.test"] == {"preset": "git-fetch", "allow": pushes}
    assert [hosts for hosts, _ in sources(policy)] == [["git.test"], ["other.test"], ["files.test"]]
    assert [c["tainted"] for c in policy["credentials"]] == ["revoke"] * 3
    assert policy["tainted"]["ask"] == ["git.test"] and list(hosts(policy)) == ["git.test"]
    assert policy["filesystem"]["hidden"] == ["~/.ssh"] and "uses ssh" in text


def test_a_key_gets_its_host_from_a_variable_or_an_option_or_is_pointed_out():
    keys = dict.fromkeys(["ONE_API_KEY", "TWO_API_KEY", "THREE_API_KEY"], SECRET)
    flags = ["--credential", "TWO_API_KEY=two.test"]
    proxy = f"http://me:{SECRET}@proxy.test:3128"
    policy, text = init({}, *flags, **keys, ONE_BASE_URL="https://one.test/v1", https_proxy=proxy)
    assert sources(policy) == [(["two.test"], "TWO_API_KEY"), (["one.test"], "ONE_API_KEY")]
    assert "x-api-key" in policy["credentials"][0]["headers"] and "THREE_API_KEY may hold" in text
    assert policy["network"]["proxies"] == ["proxy.test:3128"]
    assert "https_proxy has a login that stays" in text
    for given in ("UNSET=a.test", f"KEY={SECRET}"):
        refused = portcullis(
            "policy",
            "init",
            "--credential",
            given,
            env={**os.environ, "KEY": SECRET, "HOME": os.getcwd()},
        )
        assert refused.returncode == 125 and SECRET not in refused.stdout + refused.stderr


def test_a_key_is_paired_by_its_whole_name_and_a_password_never():
    keys = dict.fromkeys(["A_B_API_KEY", "A_PASSWORD"], SECRET)
    policy, _ = init({}, **keys, A_B_BASE_URL="https://b.test", A_API_URL="https://a.test")
    assert sources(policy) == [(["b.test"], "A_B_API_KEY")]


@pytest.mark.parametrize(
    "name, content",
    [
        (".git/config", f"[http]\nextraheader = Authorization: Bearer {SECRET}\n"),
        ("~/.netrc", f"default login me password {SECRET}\n"),
        ("~/.pip/pip.conf", f"index-url = https://me:a,{SECRET}@a.test/\n"),
        ("~/.git-credentials", f"https://me:1{SECRET}@a.test/1\nhttps://me:2{SECRET}@a.test/2\n"),
    ],
)
def test_a_login_that_stays_in_reach_is_pointed_out(name, content):
    assert f"To do: {name} has a login that stays" in init({name: content})[1]


def test_a_token_in_the_users_place_is_not_printed():
    policy, text = init({"~/.pip/pip.conf": f"index-url = https://{SECRET}:api_token@a.test/\n"})
    assert sources(policy) == [(["a.test"], "~/.pip/pip.conf")] and "has a login" not in text


def test_a_host_that_the_project_chooses_for_a_token_is_pointed_out():
    npmrc = "registry=https://other.test\n//other.test/:_authToken=${KEY}\n"
    _, text = init({".npmrc": npmrc}, KEY=SECRET)
    assert "has a token from KEY sent to other.test" in text


def test_a_linked_worktree_has_its_repositorys_remotes():
    data = Path("home/main/.git").resolve()
    files = {
        ".git": f"gitdir: {data}/worktrees/app\n",
        "~/main/.git/config": '[remote "origin"]\nurl = co:app.git\n',
        "~/.gitconfig": '[url "https://git.test/"]\n\tinsteadOf = co:\n',
    }
    policy, text = init(files)
    assert hosts(policy)["git.test"]["allow"] == ["POST /app.git/git-receive-pack"]
    assert f"data in {data}." in text and f"{data}/hooks" in policy["filesystem"]["read_only"]


def test_npm_is_asked_for_its_default_and_leaves_nothing_behind():
    policy, _ = init({"package.json": "{}"})
    rules = policy["network"]["allow"]
    assert [rule["http"].get("preset") for rule in rules].count("npm-install") == 1
    assert os.listdir("home") == ["app"]


def test_a_projects_text_adds_no_key_to_the_draft():
    remote = "url = https://git.test/a'],deny:['\x1b\nurl = https://*.test/\n"
    policy, text = init({".git/config": remote, ".npmrc": "registry=https://a.test\rmode: audit"})
    assert set(hosts(policy)) == {"git.test", "a.test"} and policy["mode"] == "enforce"
    assert "\x1b" not in text and "\r" not in text
