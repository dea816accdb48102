import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

import goso_bench
from goso_bench.cli import main


@pytest.fixture(scope="session", autouse=True)
def _isolated_from_the_user(tmp_path_factory):
    """No test touches the user's caches, and none can reach a data set's real address."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GOSO_BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("GOSO_BENCH_MIRROR", "no-downloads://in-tests")
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("GOSO_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("GOSO_TEST_DATA does not name a folder of real COCO and LVIS files")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """Shared, so never change it."""
    return goso_bench.build_split("toy", out=tmp_path_factory.mktemp("splits"))


@pytest.fixture(scope="session")
def coco_sample(real_data, tmp_path_factory):
    """Shared, so never change it."""
    return goso_bench.build_split(root=real_data / "coco-sample", out=tmp_path_factory.mktemp("splits"))


@pytest.fixture
def cli():
    """Run `goso-bench`. An exception that would reach the user as a traceback fails the test."""
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def open_page():
    """Open an HTML file in headless Chromium. Leaving the block fails on any other request or console error."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    @contextmanager
    def opened(path):
        address, faults = Path(path).resolve().as_uri(), []

        def only_the_page(route):
            if route.request.url == address:
                route.continue_()
            else:
                faults.append(f"request to {route.request.url}")
                route.abort()

        with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
            page = browser.new_page(viewport={"width": 1400, "height": 1000})
            page.route("**/*", only_the_page)
            page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.goto(address)
            yield page
        assert not faults

    return opened
