"""A stand-in for a chat service's incoming webhook."""

import http.server
import json
import ssl
import threading

SECRET = "T0AB12/B9XY34/q7Zk3vLw8RtYp2Nd"


class WebhookServer:
    """Keeps the messages that it takes. `answers` are the statuses of the next requests."""

    def __init__(self, ca=None):
        """With `ca`, a trustme authority, it serves HTTPS."""
        self.messages, self.requests, self.answers, self.usual_answer = [], [], [], 200
        self.may_answer = threading.Event()
        self.may_answer.set()
        hook = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.requests.append((self.path, dict(self.headers)))
                hook.may_answer.wait()
                status = hook.answers.pop(0) if hook.answers else hook.usual_answer
                if status == 200:
                    hook.messages.append(message)
                self.send_response(status)
                self.send_header("Location", "/moved")
                self.end_headers()

            def log_message(self, *arguments):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if ca:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            ca.issue_cert("127.0.0.1").configure_cert(context)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        scheme = "https" if ca else "http"
        self.url = f"{scheme}://127.0.0.1:{self._server.server_port}/hooks/{SECRET}"

    @property
    def titles(self):
        return [message["text"].split("\n")[0].split(": ", 1)[1] for message in self.messages]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()
