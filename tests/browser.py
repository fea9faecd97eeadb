"""A real browser for the tests of HTML pages."""

import shutil

import pytest

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture
def browse():
    """`browse(path)` gives a file as a page in Chromium, once it proves whole and self-contained."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=OFFLINE)

        def visit(path, width=1280):
            page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
            requests, complaints = [], []
            page.on("request", lambda request: requests.append(request.url))
            page.on("console", lambda message: complaints.append(message.text))
            page.goto(path.as_uri())
            assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
            assert complaints == []
            assert page.locator("script").count() == 0
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page

        yield visit
        browser.close()
