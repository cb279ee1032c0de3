"""An HTTP server and proxy on the loopback interface, for the files of the working folder."""

import contextlib
import gzip
import os
import re
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self._answer(sends=False)

    def do_GET(self):
        self._answer(sends=True)

    def do_CONNECT(self):
        self.server.targets.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self._begin(200, {})
            other = {far: self.connection, self.connection: far}
            with contextlib.suppress(ConnectionError):
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _answer(self, sends):
        server, path = self.server, self.server.folder / unquote(urlsplit(self.path).path[1:])
        fault = next(server.faults, None)
        server.targets.append(self.path)
        server.headers = self.headers
        if isinstance(fault, tuple):
            self._begin(*fault)
        elif isinstance(fault, int) or not path.is_file():
            self.send_error(fault or 404)
        elif fault == "stall":
            server.has_stalled.set()
            server.is_closing.wait()
        elif fault != "silent":
            self._send(path.read_bytes(), fault, sends)

    def _send(self, data, fault, sends):
        status, headers = 200, {}
        span = re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        is_offered = "gzip" in self.headers.get("Accept-Encoding", "")
        if fault == "always gzip" or (fault == "gzip" and is_offered):
            data, headers = gzip.compress(data, 1), {"Content-Encoding": "gzip"}
        elif span and fault != "whole":
            start, size = int(span[1]), len(data)
            data = data[start : int(span[2]) + 1][: {"short": 10_000, "empty": 0}.get(fault)]
            status = 206
            headers["Content-Range"] = f"bytes {start}-{start + len(data) - 1}/{size}"
        self._begin(status, headers | {"Content-Length": len(data)})
        if sends:
            self.server.sent += len(data)
            with contextlib.suppress(ConnectionError):
                self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)


class Server(ThreadingHTTPServer):
    """Each request takes the next of `faults`: a status, a status with its headers, or a word that
    `_Handler` knows. `targets` holds what each request named, and `headers` those of the last.
    """

    request_queue_size = 128

    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.folder, self.faults = Path.cwd(), iter(())
        self.targets, self.sent = [], 0
        self.has_stalled, self.is_closing = threading.Event(), threading.Event()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"

    @property
    def requests(self):
        return len(self.targets)


@contextlib.contextmanager
def serving(tls=None):
    """Meanwhile no proxy of the machine's is set, so that requests stay on this machine."""
    direct = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    with Server(tls) as server, mock.patch.dict(os.environ, direct, clear=True):
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.is_closing.set()
            server.shutdown()
            thread.join()
