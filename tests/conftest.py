import json
import os
import tempfile

import pytest
from harness import Run, portcullis
from lab.lab import Lab


@pytest.fixture(scope="session")
def whole_lab():
    lab = Lab()
    os.environ["LAB_CGROUP"] = str(lab.cgroup)
    yield lab
    os.chdir("/")
    lab.close()


@pytest.fixture(autouse=True)
def lab(whole_lab):
    """Gives each test a directory of its own, and servers that have seen nothing."""
    os.chdir(tempfile.mkdtemp(dir=whole_lab.dir))
    os.chmod(".", 0o755)
    whole_lab.reset_names()
    whole_lab.wire.clear()
    whole_lab.web.requests.clear()
    whole_lab.sunk.clear()
    yield whole_lab
    while Run.started:
        Run.started.pop().finish()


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


@pytest.fixture(params=["hooks", "fsnotify"])
def backend(request, needs, monkeypatch):
    needs(f"files-{request.param}")
    monkeypatch.setenv("PORTCULLIS_FILE_BACKEND", request.param)
    return request.param


@pytest.fixture(scope="session")
def proxy(whole_lab):
    whole_lab.start_proxy()


def pytest_addoption(parser):
    parser.addoption("--outcomes", help="append each test's outcome and name to this file")


def pytest_configure(config):
    class Recorder:
        @staticmethod
        def pytest_runtest_logreport(report):
            if report.when == "call" or not report.passed:
                with open(config.getoption("outcomes"), "a") as file:
                    print(report.outcome, report.nodeid, file=file)

    if config.getoption("outcomes"):
        config.pluginmanager.register(Recorder())
