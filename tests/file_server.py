"""A web server for a folder, on this machine's loopback address, with the habits and the faults of real archives."""

import re
import threading
from base64 import b64encode
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit


class FileServer(ThreadingHTTPServer):
    """It refuses HEAD. What is under /moved/ is redirected, and /get?file=NAME or /get?key=NAME sends that file.

    `faults` lists, for a file's name, what its next downloads (or a folder's listings) meet: an HTTP status, or "short"
    for half of the body. A request for a few kilobytes is no download.
    """

    ranges = lengths = etags = True
    token = password = ""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.faults, self.sent, self.requests = {}, Counter(), Counter()
        self.on_download = lambda file: None

    def handle_error(self, request, client_address):
        """A client hangs up on a reply that it has seen enough of."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def answer(self, status, body=b"", **headers):
        self.start(status, {"Content-Length": len(body), "Content-Type": "text/html", **headers})
        self.wfile.write(body)

    def do_GET(self):
        server, parts = self.server, urlsplit(self.path)
        query, path = parse_qs(parts.query), unquote(parts.path)
        file = server.folder / (query.get("file") or query.get("key") or [path[1:]])[0]
        server.requests[file.name] += 1
        if path.startswith("/moved/"):
            self.answer(302, Location=self.path.removeprefix("/moved"))
        elif server.token and f"sig={server.token}" not in parts.query.split("&"):
            self.answer(403)
        elif (
            server.password and self.headers["Authorization"] != f"Basic {b64encode(server.password.encode()).decode()}"
        ):
            self.answer(401)
        elif file.is_dir() and not path.endswith("/"):
            self.answer(301, Location=parts._replace(path=f"{parts.path}/").geturl())
        elif file.is_dir() and server.faults.get(file.name):
            self.answer(server.faults[file.name].pop(0))
        elif file.is_dir():
            links = ["?C=N;O=D", "../", "/", *(quote(each.name) + "/" * each.is_dir() for each in file.iterdir())]
            self.answer(200, "".join(f'<a href="{link}">{link[:20]}</a>' for link in links).encode())
        elif file.is_file():
            self.send_file(file)
        else:
            self.answer(404)

    def send_file(self, file):
        server, size = self.server, file.stat().st_size
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        span = asked if server.ranges else None
        start, stop = (int(span[1]), min(int(span[2] or size) + 1, size)) if span else (0, size)
        if span and start >= size:
            return self.answer(416)
        fault = None
        if not (asked and asked[2]):
            server.on_download(file)
            fault = (server.faults.get(file.name) or [None]).pop(0)
        if isinstance(fault, int):
            return self.answer(fault)
        headers = {"Content-Length": stop - start} if server.lengths else {}
        headers |= {"Content-Range": f"bytes {start}-{stop - 1}/{size}"} if span else {}
        headers |= {"ETag": f'"{file.stat().st_mtime_ns}"'} if server.etags else {}
        headers |= {"Content-Encoding": "gzip"} if file.suffix == ".gz" else {}
        self.close_connection = bool(fault) or not server.lengths
        self.start(206 if span else 200, headers)
        count = (stop - start) // (2 if fault else 1)
        server.sent[file.name] += count
        with file.open("rb") as stream, suppress(ConnectionError):
            return count and self.connection.sendfile(stream, start, count)


@contextmanager
def serving(folder):
    with FileServer(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
