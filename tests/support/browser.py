"""Headless Chromium, driven over its debugging pipe."""

import json
import os
import select
import subprocess
from contextlib import contextmanager

PATIENCE_SECONDS = 120
FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


class Tab:
    def __init__(self, process):
        self._process, self._unread, self._session, self._serial = process, b"", {}, 0
        self.events = []
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self._call(f"{domain}.enable")

    def open(self, path):
        self.events.clear()
        loader = self._call("Page.navigate", url=path.as_uri())["loaderId"]
        while not any(each["loaderId"] == loader for each in self.heard("Page.frameNavigated", "frame")):
            self._receive()
        self.run("new Promise(done => document.readyState == 'complete' ? done() : onload = () => done())")

    def run(self, script):
        reply = self._call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def heard(self, method, part):
        return [event["params"][part] for event in self.events if event["method"] == method]

    def _call(self, method, **params):
        self._serial += 1
        message = {"id": self._serial, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._serial:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE_SECONDS)[0], "Chromium is silent"
            chunk = self._process.stdout.read(1 << 16)
            assert chunk, "Chromium has gone"
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message


@contextmanager
def browser_tab(program, profile):
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    # Chromium reads descriptor 3 and writes 4, and exits when they close.
    wiring = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    command = [*wiring, program, *FLAGS, *as_root, f"--user-data-dir={profile}"]
    with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
