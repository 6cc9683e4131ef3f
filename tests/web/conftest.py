import functools
import http.server
import shutil
import threading

import pytest


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        assert chromium, "these tests need chromium on the PATH"
        yield playwright.chromium.launch(
            executable_path=chromium, args=[*quiet, "--enable-unsafe-swiftshader"]
        )


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 375, "height": 667}) as opened:
        errors = []
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
    assert not errors


@pytest.fixture
def served(tmp_path):
    """The address of `tmp_path`."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
