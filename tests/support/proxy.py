"""A loopback HTTP server that stands in front of another, and adds latency and faults."""

import http.client
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


DROP = Reply(0)
"""Closes the connection without an answer."""


def s3_error(status, code):
    return Reply(status, f"<Error><Code>{code}</Code></Error>".encode())


class Request:
    def __init__(self, handler):
        self.method = handler.command
        self.target = handler.path
        self.path = unquote(urlsplit(handler.path).path)
        self.query = dict(parse_qsl(urlsplit(handler.path).query, keep_blank_values=True))
        self.headers = handler.headers
        self.body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        self.client_port = handler.client_address[1]
        self.upstream_port = handler.server.upstream_port

    def forward(self):
        """The real server's reply. The Host header is kept, so that signatures hold."""
        connection = http.client.HTTPConnection("127.0.0.1", self.upstream_port)
        try:
            connection.request(self.method, self.target, self.body, dict(self.headers))
            response = connection.getresponse()
            return Reply(response.status, response.read(), dict(response.getheaders()))
        finally:
            connection.close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        request = Request(self)
        self.server.log.append((request.method, request.target, request.client_port))
        time.sleep(self.server.latency)
        reply = self.server.rule(request) or request.forward()
        if reply is DROP:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        for name, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        if request.method != "HEAD":
            self.wfile.write(reply.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


class Proxy(ThreadingHTTPServer):
    """Use it in a `with`. `latency` is in seconds for each request.

    `rule` sees each Request, and returns a Reply, DROP, or None to pass it on. With a rule that
    always answers, no upstream server is needed. `log` has each method, target and client port.
    """

    request_queue_size = 256

    def __init__(self, upstream_port=None, latency=0.0, rule=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream_port = upstream_port
        self.latency = latency
        self.log = []
        self.rule = rule or (lambda request: None)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()

    def heal(self):
        self.rule = lambda request: None
