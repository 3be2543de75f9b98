import json
import os
import re
import signal
import tempfile
from pathlib import Path

import pytest
from agent import Agent
from attached import Cgroup
from harness import Run, portcullis
from inspected import Origin
from lab.caches import WebDav
from lab.disks import Disks
from lab.lab import BUILD, Lab
from lab.system import wait_for
from pins import listed
from url_volumes import Place

pytest_plugins = ["fleets"]


def pytest_sessionstart():
    """A background job starts with these ignored. Unlike a handler, that would pass to commands."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def whole_lab():
    lab = Lab()
    os.environ["LAB_CGROUP"] = str(lab.cgroup)
    yield lab
    os.chdir("/")
    lab.close()


def end_sessions():
    while Agent.started:
        Agent.started.pop().stop()
    while Run.started:
        Run.started.pop().finish()
    if Cgroup.made:
        while Cgroup.made:
            Cgroup.made.pop().remove()
        wait_for(lambda: not listed())


@pytest.fixture(autouse=True)
def surroundings(request):
    """Every test runs in the lab, unless it is marked as rootless."""
    request.getfixturevalue("no_lab" if request.node.get_closest_marker("rootless") else "lab")


@pytest.fixture
def no_lab(tmp_path, monkeypatch):
    """An empty directory and the built program, which is all that a rootless test gets."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BUILD), prepend=":")
    monkeypatch.setenv("PORTCULLIS_STATE_DIR", str(tmp_path / "state"))


@pytest.fixture
def lab(whole_lab):
    """Gives each test a directory of its own, and servers that have seen nothing."""
    os.chdir(tempfile.mkdtemp(dir=whole_lab.dir))
    os.chmod(".", 0o755)
    whole_lab.reset_names()
    whole_lab.wire.clear()
    os.truncate(whole_lab.dns_log, 0)
    whole_lab.web.requests = []
    whole_lab.sunk.clear()
    yield whole_lab
    end_sessions()


@pytest.fixture(scope="session")
def needs(whole_lab):
    """Skips the test unless the kernel passes one of these checks of `doctor`."""
    done = portcullis("doctor", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}

    def require(*names):
        if not any(checks[name]["ok"] for name in names):
            details = "; ".join(f"{name}: {checks[name]['detail']}" for name in names)
            assert "live try" not in details and "verifier" not in details, details
            pytest.skip(details)

    return require


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        metafunc.parametrize("backend", only.args if only else ["hooks", "fsnotify"], indirect=True)


@pytest.fixture
def backend(request, needs, monkeypatch):
    if request.param == "best":
        needs("files-hooks", "files-fsnotify")
    else:
        needs(f"files-{request.param}")
        monkeypatch.setenv("PORTCULLIS_FILE_BACKEND", request.param)
    return request.param


@pytest.fixture
def volume(backend):
    Path("volume").mkdir()
    return Path("volume").resolve()


@pytest.fixture(scope="session")
def disks(whole_lab):
    made = Disks(whole_lab.dir / "disks")
    yield made
    made.close()


@pytest.fixture(params=["tmpfs", "ext4", "xfs", "btrfs", "overlay"])
def disk(request, backend, disks):
    """An empty volume, `volume` in the working directory, which moves to that filesystem."""
    if not disks.has(request.param):
        pytest.skip(f"this kernel has no {request.param}")
    os.chdir(tempfile.mkdtemp(dir=disks.mount(request.param)))
    os.mkdir("volume")
    return Path("volume").resolve()


@pytest.fixture
def own_instance(monkeypatch):
    """For tests that unload the programs, or leave the labels in doubt."""
    state = Path("state").resolve()
    monkeypatch.setenv("PORTCULLIS_STATE_DIR", str(state))
    yield state
    end_sessions()
    wait_for(lambda: portcullis("unload").returncode == 0)


@pytest.fixture
def www(lab):
    """An empty directory on the lab's web server."""
    return Path(tempfile.mkdtemp(dir=lab.dir / "www"))


@pytest.fixture(scope="session")
def proxy(whole_lab):
    whole_lab.start_proxy()


@pytest.fixture(scope="session")
def running_origin(whole_lab):
    return Origin(whole_lab)


@pytest.fixture
def origin(running_origin):
    running_origin.log.write_text("")
    return running_origin


@pytest.fixture(scope="session")
def webdav(whole_lab):
    return WebDav(whole_lab)


@pytest.fixture
def place(webdav):
    """An empty directory on nginx's WebDAV server."""
    return Place(Path(tempfile.mkdtemp(dir=webdav.root)), WebDav.PLAIN)


def pytest_addoption(parser):
    parser.addoption("--outcomes", help="append each test's outcome and name to this file")
    parser.addoption("--unless-passed", help="leave out the tests that passed in such a file")
    for name, meaning in [
        ("--unless-quick", "leave out the quick tests whose names start like this"),
        ("--only-quick", "leave out the other tests whose names start like this"),
        ("--defer", "leave out such tests if they are not quick, and passed on the other back end"),
        ("--repeat", "but keep the quick tests whose names start like this"),
    ]:
        parser.addoption(name, action="append", default=[], help=meaning)


def is_quick(item):
    """Under emulation, loading programs of its own takes a test longer than a dozen others."""
    is_large = item.get_closest_marker("heavy") or item.get_closest_marker("extended")
    return "own_instance" not in item.fixturenames and not is_large


def record(config, outcome, name):
    with open(config.getoption("outcomes"), "a") as file:
        print(outcome, name, file=file)


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        def is_under(option):
            return item.nodeid.startswith(tuple(config.getoption(option)))

        if is_quick(item) and is_under("repeat"):
            return True
        twin = re.sub(r"\bhooks\b", "fsnotify", item.nodeid)
        if (
            not is_quick(item)
            and is_under("defer")
            and twin != item.nodeid
            and f"passed {twin}" in outcomes
        ):
            record(config, "deferred", item.nodeid)
            return False
        is_left = is_under("unless_quick" if is_quick(item) else "only_quick")
        return not is_left and f"passed {item.nodeid}" not in outcomes

    earlier = config.getoption("unless_passed")
    outcomes = set(Path(earlier).read_text().splitlines() if earlier else [])
    items[:] = filter(is_wanted, items)


def pytest_configure(config):
    class Recorder:
        @staticmethod
        def pytest_runtest_logreport(report):
            if report.when == "call" or not report.passed:
                record(config, report.outcome, report.nodeid)

    # Workers that run side by side send their reports to the process that started them.
    if config.getoption("outcomes") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recorder())
