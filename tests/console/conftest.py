"""A real Chromium for the console's tests."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.needs import require

PATIENCE_MS = 120_000


# Not for the whole session: Playwright keeps an event loop running, in the way of tests that start their own.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    require(chromium, "chromium is not on the PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails its test if a script throws, or breaks the Content-Security-Policy."""
    complaints = []

    def note(message):
        # The browser also logs each refusal by the API, which tests provoke on purpose.
        if message.type == "error" and "/api/v1/" not in message.location["url"]:
            complaints.append(message.text)

    with browser.new_context(viewport={"width": 1320, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", complaints.append)
        yield page
    assert complaints == []
