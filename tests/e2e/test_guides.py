# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The README's example and the guides do what they show. tests/host and tests/k8s have the rest."""

from pathlib import Path

import pytest
from credentials import held
from guide import HOME, UID, blocks, follow, offline, reader
from lab import forge, packages
from lab.system import mount, mounted, sh, unmount

TOP = Path(__file__).parents[2]
GUIDES = TOP / "docs/guides"

KEPT = "PATH HOME USER CURL_CA_BUNDLE PORTCULLIS_STATE_DIR PORTCULLIS_NODE".split()

pytestmark = pytest.mark.heavy


@pytest.fixture
def as_reader(lab, backend, own_instance):
    """Follows a page with an empty store, and with a /home and a /srv that are the lab's."""

    def run(page, *scenes, **variables):
        shown = blocks(page)  # the page itself may be below one of them
        places = [Path("/home"), Path("/srv")]
        for place in places:
            place.mkdir(exist_ok=True)
            mount("guide", place, "tmpfs", options="mode=755,size=16m")
        try:
            with reader(lab) as account:
                account["env"] = {
                    **{k: v for k, v in account["env"].items() if k in KEPT},
                    **variables,
                }
                follow(shown, *scenes, **account)
        finally:
            for place in places:
                unmount(place)

    return run


@pytest.mark.only("best")
def test_the_readmes_example(lab, as_reader):
    as_reader(TOP / "README.md")
    assert not lab.wire.carried(b"chatbot")


@pytest.mark.only("best")
def test_run_a_coding_agent_safely(lab, www, as_reader):
    def workplace():
        settings = {
            ".npmrc": f"registry=https:{registry}\n{registry}:_authToken=npm_real0npm0token0123\n"
            "audit=false\nupdate-notifier=false\n",
            ".git-credentials": f"https://dev:git_real0git0token0123@{host}\n",
            ".gitconfig": "[credential]\nhelper = store\n[user]\nname = D\nemail = d@example.com",
            "app/package.json": "{}",
        }
        sh("git", "init", "-q", HOME / "app")
        sh("git", "-C", HOME / "app", "remote", "add", "origin", f"https://{host}/acme/app.git")
        for name, text in settings.items():
            (HOME / name).write_text(text)
        (HOME / ".npm").mkdir()
        sh("chown", "-R", f"{UID}:{UID}", HOME)

    def waiting():
        held()

    def refused():
        assert commits() == 1

    def commits():
        return int(sh("git", "-C", bare, "rev-list", "--count", "work"))

    host, registry = f"git.example.test:{forge.PORT}", "//packages.example.test/npm/"
    forge.logins.add("dev:git_real0git0token0123")
    bare = forge.repositories(lab) / "acme/app.git"
    sh("git", "init", "-q", "--bare", bare)
    packages.publish_npm(www.rename(www.with_name("npm")), "tiny")
    Path("/etc/company-ca.pem").write_text(sh("openssl", "x509", "-in", lab.certificate))
    Path("/etc/pip.conf").unlink(missing_ok=True)
    with mounted("none", Path("/etc/apt"), "tmpfs", options="size=4k"):
        scenes = workplace, waiting, refused
        as_reader(GUIDES / "coding-agent.md", *scenes, CURL_CA_BUNDLE="/etc/company-ca.pem")
    assert commits() == 3 and lab.web.requests.count(("chatbot.example.test", "/")) == 3


@pytest.mark.only("best")
def test_investigate_an_incident(lab, as_reader):
    as_reader(GUIDES / "incident.md")
    assert lab.web.requests == [("chatbot.example.test", "/")] * 2


def test_what_the_cluster_guide_checks_without_a_cluster():
    Path("deploy").symlink_to(TOP / "deploy")
    follow(offline(GUIDES / "cluster.md"))


def test_each_guide_has_a_test_and_is_in_the_readme():
    tests = "".join(path.read_text() for path in TOP.glob("tests/*/test_guide*.py"))
    for page in GUIDES.iterdir():
        assert f'{page.name}"' in tests
        assert f"(docs/guides/{page.name})" in (TOP / "README.md").read_text()


@pytest.mark.only("best")
def test_the_readme_fails_if_it_shows_the_wrong_writer(as_reader):
    Path("page.md").write_text((TOP / "README.md").read_text().replace("by A\n", "by C\n"))
    with pytest.raises(AssertionError, match=r"(?m)^-.* written by C\n\+.* written by A$"):
        as_reader("page.md")


@pytest.mark.parametrize(
    "block, complaint",
    [
        ("```console\n$ echo denied 2\ndenied 3\n```", r"\+denied 2"),
        ("```console\n$ echo one; echo two\none\n```", r"\+two"),
        ("```console\n$ false\n```", "exited with 1"),
        ("```console\n$ echo one; false\none\n...\n```", "exited with 1"),
        ("```sh\nportcullis ps\n```", "names no file"),
        ("```text\nmade up\n```", "no scene"),
        ("1. Then:\n   ```console\n   $ true\n   ```", "passed over"),
    ],
)
def test_a_page_that_is_wrong_or_unchecked_fails(block, complaint):
    Path("page.md").write_text(f"{block}\n")
    with pytest.raises(AssertionError, match=complaint):
        follow(blocks("page.md"))
