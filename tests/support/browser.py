"""Headless Chromium that can reach nothing but loopback, driven through a pair of pipes."""

import json
import os
import select
import subprocess
import time
from contextlib import contextmanager, suppress

from .needs import need_program

PATIENCE_SECONDS = 30
FLAGS = (
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
)


class Browser:
    """One tab. `requests` and `errors` are those since the last `visit`."""

    def __init__(self, process):
        self._process, self._unread, self._calls, self._session = process, b"", 0, {}
        self.requests, self.errors = [], []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in "Network", "Runtime", "Log":
            self.call(f"{domain}.enable")

    def _read(self):
        pipe = self._process.stdout
        while b"\0" not in self._unread:
            assert select.select([pipe], [], [], PATIENCE_SECONDS)[0], "Chromium does not answer"
            more = os.read(pipe.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._read()).get("id") != self._calls:
            kind, event = message.get("method"), message.get("params")
            if kind == "Network.requestWillBeSent":
                self.requests.append(event["request"]["url"])
            elif kind == "Runtime.exceptionThrown" or (
                kind == "Log.entryAdded" and event["entry"]["source"] == "security"
            ):
                self.errors.append(event)
        assert "result" in message, message
        return message["result"]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_until(self, expression):
        until = time.monotonic() + PATIENCE_SECONDS
        while not self.evaluate(expression):
            assert time.monotonic() < until, (expression, self.text("body"), self.errors)
            time.sleep(0.03)

    def resize(self, width):
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def visit(self, url):
        self.requests, self.errors = [], []
        self.call("Page.navigate", url=url)
        self.wait_until(f"location.href == {json.dumps(url)} && document.readyState == 'complete'")

    @staticmethod
    def _text(selector):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return f"{found}.map(each => each.innerText).join(' ').replace(/\\s+/g, ' ')"

    def text(self, selector):
        return self.evaluate(self._text(selector))

    def wait_to_show(self, selector, words):
        self.wait_until(f"{self._text(selector)}.includes({json.dumps(words)})")

    def count(self, selector):
        return self.evaluate(f"document.querySelectorAll({json.dumps(selector)}).length")

    def type(self, selector, text):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")
        self.call("Input.insertText", text=text)

    def fits_a_phone(self):
        self.resize(360)
        self.evaluate("dispatchEvent(new Event('resize'))")  # the browser's own waits for a frame
        fits = self.evaluate("document.documentElement.scrollWidth <= innerWidth")
        self.resize(1100)
        return fits


@contextmanager
def open_browser(profile):
    """Chromium wants its pipes as descriptors 3 and 4."""
    command = [need_program("chromium"), *FLAGS, f"--user-data-dir={profile}"]
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    with subprocess.Popen(
        shell + command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()
