"""An HTTP server on the loopback interface, for the files of the working folder."""

import contextlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self._answer(sends=False)

    def do_GET(self):
        self._answer(sends=True)

    def _answer(self, sends):
        server, path = self.server, self.server.folder / self.path[1:].partition("?")[0]
        fault = next(server.faults, None)
        server.requests += 1
        if isinstance(fault, int) or not path.is_file():
            self.send_error(fault or 404)
            return
        if fault == "silent":
            return
        data, span = path.read_bytes(), re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if is_part := span and fault != "whole":
            data = data[int(span[1]) : int(span[2]) + 1]
        half = data[: len(data) // 2] if sends else data
        self.send_response(206 if is_part else 200)
        self.send_header("Content-Length", str(len(half if fault == "short" else data)))
        self.end_headers()
        if sends:
            server.sent += len(data)
            with contextlib.suppress(ConnectionError):
                self.wfile.write(half if fault in ("short", "cut") else data)


class Server(ThreadingHTTPServer):
    """Each request takes the next of `faults`: a status, "silent", "cut", "short" or "whole"."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.faults = Path.cwd(), iter(())
        self.requests = self.sent = 0
        self.url = f"http://127.0.0.1:{self.server_port}"


@contextlib.contextmanager
def serving():
    with Server() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
