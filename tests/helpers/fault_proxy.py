"""A TCP proxy in front of a loopback server. It can fail, stall, slow down and count."""

import contextlib
import re
import socket
import threading
import time

REQUEST_LINE = re.compile(rb"[A-Z]+ \S+ HTTP/1\.1\r\n")


def _answer(status):
    return f"HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()


class FaultProxy:
    def __init__(self, target_port):
        self.bytes_a_second = None
        self.received = self.turned_away = 0
        self.puts = []  # the paths, in order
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

    def _turn_away(self, client, status):
        client.sendall(_answer(status))
        self.turned_away += 1
        client.shutdown(socket.SHUT_WR)
        while client.recv(2**16):  # closing over an unread body would reset the connection
            pass

    def _forward(self, source, target, is_request):
        try:
            while data := source.recv(2**16):
                if is_request:
                    if (status := self._outage or "").isdigit() and REQUEST_LINE.match(data):
                        self._turn_away(source, status)
                        return
                    self.received += len(data)
                    if data.startswith(b"PUT "):
                        self.puts.append(data.split()[1].decode())
                    if self.bytes_a_second:
                        time.sleep(len(data) / self.bytes_a_second)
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
