import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
PATIENCE_MS = 30_000


@pytest.fixture(scope="module")
def browser():
    """By module, since Playwright keeps an event loop running in this thread, where other tests start their own."""
    if not CHROMIUM:
        pytest.skip("the status page's tests need chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])
        yield chromium
        chromium.close()


@pytest.fixture
def tolerated():
    """Parts of the console errors that a test provokes on purpose."""
    return []


@pytest.fixture
def page(browser, serve, tolerated):
    """Fails its test on any script error, policy violation or other console error. It closes before the service."""
    errors = []
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield page
    assert [error for error in errors if not any(part in error for part in tolerated)] == []
