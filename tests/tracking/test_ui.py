import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

import pytest

from support.commands import refusal, start
from support.tracking import new_store


@pytest.mark.slow
def test_ui_says_why_it_cannot_start():
    assert "Train a run first" in refusal("ui")
    assert "its own UI" in refusal("ui", "tracking.uri=http://127.0.0.1:9")
    new_store()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal("ui", "--port", taken.getsockname()[1])


@pytest.mark.slow
def test_ui_serves_the_default_store_on_loopback(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    new_store().create_experiment("findable")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get-by-name?experiment_name=findable"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with start("ui", "--port", str(port), stderr=subprocess.DEVNULL) as server:
        try:
            assert f"http://127.0.0.1:{port}/#/experiments/1/runs?" in server.stdout.readline()
            answer, deadline = b"", time.monotonic() + 180
            while not answer and server.poll() is None and time.monotonic() < deadline:
                time.sleep(0.5)
                with suppress(OSError), direct.open(url, timeout=60) as response:
                    answer = response.read()
            assert b"findable" in answer
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
