import pytest
from browser import Browser


@pytest.fixture(scope="session")
def chromium():
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def browser(chromium):
    """No page may log an error, or turn untrusted text into an element."""
    chromium.driver.get("about:blank")
    chromium.prefer("light")
    chromium.requests()
    chromium.errors()
    yield chromium
    assert chromium.errors() == []
    assert chromium.count("x-hostile") == 0
