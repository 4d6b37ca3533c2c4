"""A headless Chromium that records its pages' requests and errors."""

import json
import os
import shutil

import pytest

from harness import wait_until

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-sync",
    "--window-size=1440,1000",
]

# If any of this is taken for markup, an element named "x-hostile" appears.
HOSTILE = "</script><x-hostile><img src=x onerror=alert(1)>\"'&amp;"


class Browser:
    def __init__(self):
        webdriver = pytest.importorskip("selenium.webdriver")
        from selenium.webdriver.chrome.service import Service

        chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
        if not chromium or not chromedriver:
            pytest.skip("needs chromium and chromedriver")
        options = webdriver.ChromeOptions()
        options.binary_location = chromium
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(service=Service(chromedriver), options=options)

    def run(self, script, *args):
        return self.driver.execute_script(script, *args)

    def open(self, url):
        self.driver.get(url)
        self.wait()

    def wait(self):
        wait_until(lambda: self.count("h1, [role=alert]"), timeout=20)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def count(self, selector):
        return self.run("return document.querySelectorAll(arguments[0]).length", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run(script, selector)

    def rows(self, title):
        script = """return [...document.querySelectorAll(arguments[0])]
            .map((row) => [...row.cells].map((cell) => cell.textContent))"""
        return self.run(script, f'[aria-label="{title}"] tbody tr')

    def style(self, selector, name):
        return self.find(selector).value_of_css_property(name)

    def navigate(self, act):
        """Does something that leads to another URL, and waits for that page."""
        before = self.driver.current_url
        act()
        wait_until(lambda: self.driver.current_url != before, timeout=20)
        self.wait()

    def click(self, selector):
        self.navigate(self.find(selector).click)

    def choose(self, name, value):
        self.click(f'select[name={name}] option[value="{value}"]')

    def chart(self, title, script):
        """Runs a script with `chart` as that panel's uPlot."""
        frame = self.find(f'[aria-label="{title}"] .chart')
        return self.run(f"const chart = charts.get(arguments[0]); {script}", frame)

    def drag_across(self, title):
        from selenium.webdriver import ActionChains

        area = self.find(f'[aria-label="{title}"] .u-over')
        self.run("arguments[0].scrollIntoView({block: 'center'})", area)
        ActionChains(self.driver).click_and_hold(area).move_by_offset(60, 0).release().perform()

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def requests(self):
        """The URLs asked for since the last call."""
        entries = [json.loads(e["message"])["message"] for e in self.driver.get_log("performance")]
        sent = [e["params"] for e in entries if e["method"] == "Network.requestWillBeSent"]
        return [params["request"]["url"] for params in sent]

    def errors(self):
        """Exceptions, failed loads and breaches of the page's policy since the last call."""
        return [e["message"] for e in self.driver.get_log("browser") if e["level"] == "SEVERE"]
