"""The docs and the program say the same."""

import re
from pathlib import Path

import pytest
from harness import portcullis

TESTS = Path(__file__).parents[1]
TOP = TESTS.parent
PAGES = {"attach": "attach.md", "reload": "attach.md", "job": "ci.md"}

pytestmark = pytest.mark.rootless


def page(name):
    return (TOP / "docs" / name).read_text()


def test_every_command_and_option_is_documented():
    for command in re.findall(r"^  ([\w-]+(?: \w+)?)  ", portcullis("--help").stdout, re.M):
        assert f"`{command}" in page("commands.md")
        for option in re.findall(r"--[a-z-]+", portcullis(*command.split(), "--help").stdout):
            assert option in page("commands.md") + page(
                PAGES.get(command.split()[0], "commands.md")
            )


def test_the_example_policy_is_valid_and_every_key_is_documented():
    Path("common.yaml").touch()
    Path("p.yaml").write_text(page("policy.md").split("```")[1].removeprefix("yaml"))
    assert portcullis("policy", "check", "p.yaml").returncode == 0
    readers = [path for path in TOP.glob("user/policy/*.c") if "config" not in path.name]
    source = "".join(path.read_text() for path in readers)
    keys = re.findall(r'\{ "(\w+)", (?:pc_)?read_', source)
    assert len(keys) > 25
    assert [key for key in keys if not re.search(rf"\b{key}[`:]", page("policy.md"))] == []


def test_the_example_configs_are_valid_and_every_key_is_documented():
    for name in ("build", "strangers", "release"):
        Path(f"{name}.yaml").touch()
    for name in ("agent.md", "ci.md"):
        Path("config").write_text(
            re.search(r"```yaml\n((?: *version| *default).*?)```", page(name), re.S)[1]
        )
        assert portcullis("agent", "--check", "--config", "config").stdout == "valid\n"
    keys = re.findall(r'\{ "(\w+)", (?:pc_)?read_', (TOP / "user/policy/config_read.c").read_text())
    assert (
        len(keys) > 10
        and [key for key in keys if not re.search(rf"\b{key}[`:]", page("agent.md"))] == []
    )


def test_links_between_pages_lead_somewhere():
    for file in [TOP / "README.md", *TOP.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", file.read_text()):
            target = file.parent / path if path else file
            assert target.exists(), (file, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, (file, path, anchor)


def test_the_threat_model_names_tests_that_exist():
    rows = [row for row in page("threat-model.md").splitlines() if re.search(r"`\w+` \|$", row)]
    assert len(rows) > 20
    for row in rows:
        file = "e2e/confinement"
        for word in re.findall(r"`([\w/]+)`", row.split(" | ")[-1]):
            if "/" in word:
                file = word
            source = (TESTS / f"{file.replace('/', '/test_')}.py").read_text()
            assert "/" in word or f"def test_{word}" in source
