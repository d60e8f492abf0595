import importlib.util
import os
from pathlib import Path

import pytest
from hypothesis import settings

from recipes.networks import doubler
from tests.support import models
from tests.support.sandbox import sandboxed_server
from tests.support.servers import Relay, Sshd
from tests.support.workspace import SHARED_DATA, Workspace

pytest_plugins = ["pytester"]
collect_ignore = [] if importlib.util.find_spec("timm") else ["training"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_NO_OUTSIDE_DATA = "the outside data is not beside this checkout"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and _NO_OUTSIDE_DATA not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"CI skips no test: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _own_board_lock(request, monkeypatch):
    if request.node.get_closest_marker("quick"):
        monkeypatch.setenv("HARNESS_LOCK_NAME", f"edge-harness-quick-tests-{os.getpid()}")


@pytest.fixture(scope="session")
def downloads():
    """Wheels and ARM packages, kept between test runs."""
    return Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "edge-harness-tests"


@pytest.fixture(scope="session")
def make_workspace(tmp_path_factory, downloads):
    def make(folder=None):
        workspace = Workspace((folder or tmp_path_factory.mktemp("user")) / "workspace")
        cache = Path(workspace.env["XDG_CACHE_HOME"], "edge-harness")
        for each in (cache, downloads / "wheels"):
            each.mkdir(parents=True, exist_ok=True)
        (cache / "wheels").symlink_to(downloads / "wheels")
        return workspace

    return make


@pytest.fixture
def ws(request, make_workspace, tmp_path):
    if request.node.get_closest_marker("quick"):  # it downloads nothing
        return Workspace(tmp_path / "workspace")
    return make_workspace(tmp_path)


@pytest.fixture
def tiny(ws):
    """A workspace with one model that takes microseconds."""
    ws.workload("tiny", doubler(ws.root / "models/tiny.tflite").name)
    return ws


@pytest.fixture
def colours(ws):
    """A workspace with a classifier of red, green and blue images."""
    models.colour_classifier(ws.root / "models/colours.tflite")
    models.colour_images(ws.root / "models/images", 6)
    ws.workload("colours", "colours.tflite", images="images", input={"mean": 0, "std": 255})
    return ws


@pytest.fixture
def stoppable():
    started = []
    yield lambda server: started.append(server) or server
    for server in reversed(started):
        server.stop()


@pytest.fixture
def sshd(tmp_path, stoppable):
    return stoppable(Sshd(tmp_path / "board"))


@pytest.fixture
def relay(sshd, stoppable):
    return stoppable(Relay(sshd))


@pytest.fixture
def sandbox(tmp_path, stoppable):
    if os.geteuid():
        pytest.skip("a server with its own users needs root")
    return lambda **options: stoppable(sandboxed_server(tmp_path / "sandbox", **options))


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip(_NO_OUTSIDE_DATA)
    return SHARED_DATA
