"""Debian's Chromium, headless, and `rlpipe ui` for it to look at."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import quote
from urllib.request import ProxyHandler, build_opener

import pytest
from selenium import webdriver

from support.ports import free_port
from support.processes import running, until

_LEGIBLE = """
const nodes = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), lines = [];
const letter = document.createRange();
while (nodes.nextNode()) {
  const node = nodes.currentNode;
  let line = "";
  for (let i = 0; i < node.length; i++) {
    letter.setStart(node, i);
    letter.setEnd(node, i + 1);
    const box = letter.getBoundingClientRect();
    if (node.data[i].trim() && (!box.height || box.top > innerHeight)) break;
    const stack = document.elementsFromPoint(box.left + box.width / 2, box.top + box.height / 2);
    const top = stack.find(element => element.dataset.testid !== "truncation-gradient");
    if (top === node.parentElement || !node.data[i].trim()) line += node.data[i];
  }
  if (line.trim()) lines.push(line);
}
return lines.join("\\n");
"""


@contextmanager
def chromium():
    if not (driver := shutil.which("chromedriver")):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("Chromium is not installed. On Debian: apt-get install chromium chromium-driver")
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "no-proxy-server", "window-size=1280,1000"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def visit(browser, url):
    browser.get("about:blank")  # or only the part after # would change, and the old page linger
    browser.get(url)


def set_width(browser, pixels, height=860):
    """Chromium's window cannot be as narrow as a phone's."""
    size = {"width": pixels, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


def shows(browser, *texts):
    """Waits until the page does, and returns all of its text."""

    def page():
        text = browser.execute_script("return document.body.innerText")
        return all(wanted in text for wanted in texts) and text

    return until(page, 60)


def legible(browser):
    """The text that is on the screen without scrolling, less what is cut off or covered."""
    return browser.execute_script(_LEGIBLE)


def can_read(browser, *texts):
    """Waits until all of them are legible, and returns all that is."""
    with suppress(AssertionError):
        until(lambda: all(text in page for page in [legible(browser)] for text in texts), 20)
    page = legible(browser)
    if missing := [text for text in texts if text not in page]:
        photograph(browser, f"lacks-{quote(missing[0], safe='')}")
        pytest.fail(f"{missing} cannot be read in {page!r}")
    return page


def photograph(browser, name):
    """Keeps a screenshot, if `SCREENSHOTS` names a folder for them."""
    if folder := os.environ.get("SCREENSHOTS"):
        browser.save_screenshot(f"{folder}/{name}.png")


@contextmanager
def ui():
    """Yields the address that it prints."""
    with running("ui", "--port", str(free_port()), stderr=subprocess.DEVNULL) as server:
        address = server.stdout.readline().split()[-1]

        def answers():
            with suppress(OSError), build_opener(ProxyHandler({})).open(address, timeout=60):
                return True

        until(answers, 180)
        yield address
