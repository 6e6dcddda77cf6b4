"""A TCP proxy in front of a loopback server. It can fail, stall, slow down and count."""

import contextlib
import re
import socket
import threading
import time
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

REQUEST_LINE = re.compile(rb"[A-Z]+ \S+ HTTP/1\.1\r\n")


@dataclass
class Request:
    """The head of an HTTP request. The headers' names are in lower case."""

    method: str
    path: str
    query: dict
    headers: dict

    @classmethod
    def parse(cls, data):
        line, *lines = data.partition(b"\r\n\r\n")[0].decode("latin-1").split("\r\n")
        method, url = line.split()[0], urlsplit(line.split()[1])
        fields = (line.partition(":") for line in lines)
        headers = {name.lower(): value.strip() for name, _, value in fields}
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        return cls(method, unquote(url.path), query, headers)


class _Pace:
    """Holds a stream of bytes to a rate."""

    def __init__(self):
        self._free_at = 0.0
        self._lock = threading.Lock()

    def wait(self, count, bytes_a_second):
        if bytes_a_second:
            with self._lock:  # the 5 ms make up for sleeps that took too long
                start = max(self._free_at, time.monotonic() - 0.005)
                self._free_at = until = start + count / bytes_a_second
            time.sleep(max(0, until - time.monotonic()))


def _answer(request, status, code=None):
    body = f"<Error><Code>{code}</Code><Message>No</Message></Error>" if code else ""
    body = "" if request.method == "HEAD" else body
    head = f"HTTP/1.1 {status} No\r\nContent-Length: {len(body)}\r\nConnection: close"
    return f"{head}\r\n\r\n{body}".encode()


class FaultProxy:
    """Set the public attributes at any time.

    Attributes:
        bytes_a_second: The speed of each connection, in either direction.
        link_bytes_a_second: The speed of all connections together.
        latency: Seconds that each request waits.
        refuse: Is given each `Request`. To turn it away, it returns an HTTP status and one of S3's
            error codes, such as `(403, "AccessDenied")`.
        cut_after: Once the servers' answers (`sent`) pass so many bytes, one connection drops.
    """

    def __init__(self, target_port):
        self.bytes_a_second = self.link_bytes_a_second = self.cut_after = None
        self.latency = 0
        self.refuse = lambda request: None
        self.received = self.sent = self.turned_away = 0
        self.requests = []  # those that were let through, in order
        self.puts = []  # the paths, in order
        self._link, self._lock = _Pace(), threading.Lock()
        self._target = ("127.0.0.1", target_port)
        self._outage = None
        self._connections = []
        self._listen(0)
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.set_outage("refuse")

    def set_outage(self, outage):
        """ "refuse", "hang" or an HTTP status such as "503"; None recovers.

        A status lets requests in flight end: cutting one would be a second kind of fault.
        """
        before, self._outage = self._outage, outage
        if outage == "refuse" and before != "refuse":
            _shut(self._listener)
        if before == "refuse" and outage != "refuse":
            self._listen(self._port)
        while self._connections and {before, outage} & {"refuse", "hang"}:
            _shut(self._connections.pop())

    def _listen(self, port):
        self._listener = socket.create_server(("127.0.0.1", port))
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        self._port = self._listener.getsockname()[1]
        _spawn(self._accept, self._listener)

    def _accept(self, listener):
        while True:
            client, _ = listener.accept()
            self._connections.append(client)
            if self._outage not in ("refuse", "hang"):
                _spawn(self._connect, client)  # it may be shut meanwhile, which must not end this

    def _connect(self, client):
        server = socket.create_connection(self._target)
        for side in (client, server):
            side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _spawn(self._forward, server, client, False)
        self._forward(client, server, True)

    def _admit(self, client, data):
        """Returns whether the request that `data` begins goes on to the server."""
        request, status = Request.parse(data), self._outage or ""
        time.sleep(self.latency)
        if refusal := (status,) if status.isdigit() else self.refuse(request):
            self._turn_away(client, _answer(request, *refusal))
            return False
        self.requests.append(request)
        if request.method == "PUT":
            self.puts.append(data.split()[1].decode())
        return True

    def _count(self, count, is_request):
        """Returns whether the connection stays up."""
        with self._lock:
            if is_request:
                self.received += count
            elif self.cut_after is not None and self.sent + count > self.cut_after:
                self.cut_after = None
                return False
            else:
                self.sent += count
        return True

    def _turn_away(self, client, answer):
        client.sendall(answer)
        self.turned_away += 1
        client.shutdown(socket.SHUT_WR)
        while client.recv(2**16):  # closing over an unread body would reset the connection
            pass

    def _forward(self, source, target, is_request):
        pace = _Pace()
        try:
            while data := source.recv(2**16):
                if is_request and REQUEST_LINE.match(data) and not self._admit(source, data):
                    return
                if not self._count(len(data), is_request):
                    return
                pace.wait(len(data), self.bytes_a_second)
                self._link.wait(len(data), self.link_bytes_a_second)
                target.sendall(data)
        finally:
            _shut(target)


def _spawn(work, *arguments):
    def run():
        with contextlib.suppress(OSError):  # its socket was shut
            work(*arguments)

    threading.Thread(target=run, daemon=True).start()


def _shut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
