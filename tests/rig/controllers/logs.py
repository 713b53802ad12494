"""The part of a kubelet from which the API server reads containers' logs."""

import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


class Log:
    """What one run of a container has printed."""

    def __init__(self):
        self.lines = []
        self.ended = False
        self.changed = threading.Condition()

    def write(self, text):
        now = datetime.now(UTC)
        with self.changed:
            self.lines += [(now, line) for line in text.splitlines()]
            self.changed.notify_all()

    def end(self):
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def read(self, tail=None, follow=False):
        position = 0 if tail is None else max(len(self.lines) - tail, 0)
        while True:
            with self.changed:
                while follow and not self.ended and position == len(self.lines):
                    self.changed.wait()
                lines, last = self.lines[position:], self.ended or not follow
            yield from lines
            position += len(lines)
            if last:
                return


class LogServer(ThreadingHTTPServer):
    """`runs(namespace, pod, container)` gives a container's logs, the newest last."""

    def __init__(self, certificates, runs):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.runs = runs
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
        self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        namespace, pod, container = url.path.split("/")[2:]
        runs = self.server.runs(namespace, pod, container)
        if query.get("previous") == "true":
            runs = runs[:-1]
        self.send_response(200 if runs else 400)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        with suppress(OSError):  # The reader may leave first.
            if runs:
                self._send(runs[-1], query)
            else:
                text = f'container "{container}" in pod "{pod}" is waiting to start'
                self.wfile.write(text.encode())

    def _send(self, log, query):
        tail = int(query["tailLines"]) if "tailLines" in query else None
        since = datetime.fromisoformat(query.get("sinceTime", "1970-01-01T00:00:00Z"))
        for time, line in log.read(tail, follow=query.get("follow") == "true"):
            stamp = f"{time:%Y-%m-%dT%H:%M:%S.%f}000Z " if query.get("timestamps") == "true" else ""
            if time >= since:
                self.wfile.write(f"{stamp}{line}\n".encode())

    def log_message(self, *_):
        pass
