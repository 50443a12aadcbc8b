import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}

# The kernel's IPv6, a program that only Debian's backports have, and a mode of scikit-learn's.
MAY_LACK_IN_CI = ("IPv6", "Suricata", "SCIPY_ARRAY_API")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Folders of quick files go last, so that neither core ends up waiting for a slow one."""
    quick = ("attacks", "federation", "fitting", "flows", "search")
    items.sort(key=lambda item: item.path.relative_to(Path(__file__).parent).parts[0] in quick)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs all that the tests need, so a skip there is a test that has stopped running."""
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not any(lack in reason for lack in MAY_LACK_IN_CI):
            report.outcome, report.longrepr = "failed", f"No test may be skipped in CI. {reason}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_interrupts():
    """A run started in the background inherits an ignored SIGINT, and would pass it on."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory, pytestconfig):
    """A grid resumes from the user's cache. Matplotlib's list of fonts is worth keeping."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["MPLCONFIGDIR"] = str(pytestconfig.rootpath / ".pytest_cache" / "matplotlib")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        reason = "needs the real data in ../shared"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return folder


@pytest.fixture(scope="session")
def ton_iot(shared):
    return shared / "data/ton-iot/train_test_network.csv.gz"


@pytest.fixture(scope="session")
def cli():
    """Run the real command in its own process, and check its exit status."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "botsieve", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def open_page():
    """Open a report in Chromium, and check that it fetches nothing."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:

        def opened(report):
            flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
            page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
            requests = []
            page.on("request", lambda request: requests.append(request.url))
            page.goto(report.as_uri())
            assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
            return page

        yield opened
