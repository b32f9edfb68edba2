"""A real `mlflow server` on loopback, and a proxy that makes it misbehave."""

import http.client
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

from rlpipe.tracking.ui import server_environment
from support.ports import free_port
from support.processes import ending, until


class Server:
    def __init__(self, store, folder, flags=(), variables=None):
        self.port = free_port()
        self.uri = f"http://127.0.0.1:{self.port}"
        self._store, self._folder = store, folder
        self._flags, self._variables = flags, variables or {}
        self._running = ExitStack()

    def start(self):
        command = f"-m mlflow server --host 127.0.0.1 --port {self.port} --workers 1".split()
        process = subprocess.Popen(
            [sys.executable, *command, *self._flags],
            cwd=self._folder,
            env={
                **server_environment(),
                "MLFLOW_BACKEND_STORE_URI": self._store,
                **self._variables,
            },
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._running.enter_context(ending(process))
        until(lambda: process.poll() is not None or self._answers())
        assert process.poll() is None

    def _answers(self):
        with suppress(OSError), urlopen(f"{self.uri}/health", timeout=5):
            return True

    def kill(self):
        self._running.close()


class _Relay(BaseHTTPRequestHandler):
    def _relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault(self.path, body)
        if fault == "hang":
            self.server.closing.wait()
            return
        status, reply = fault, b"{}"
        if fault in (None, "lose the reply"):
            upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
            upstream.request(self.command, self.path, body, dict(self.headers))
            with upstream.getresponse() as response:
                status, reply = 503 if fault else response.status, response.read()
            upstream.close()
        with suppress(OSError):  # the uploader may have been ended meanwhile
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    do_GET = do_POST = do_PUT = do_DELETE = _relay

    def log_message(self, *_):
        pass


@contextmanager
def proxy(upstream_port, fault):
    """Yields its URI. `fault(path, body)` is None, a status, "hang" or "lose the reply"."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Relay) as server:
        server.upstream, server.fault, server.closing = upstream_port, fault, threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.closing.set()
            server.shutdown()
