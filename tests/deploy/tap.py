"""Stands between one site and its server, with the server's certificate, and keeps every call."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from flwr.proto.fleet_pb2 import PushMessagesRequest
from flwr.proto.message_pb2 import PullObjectRequest, PullObjectResponse, PushObjectRequest
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents


class Tap:
    def __init__(self):
        self.calls, self.port = [], None
        self._held, self._reached, self._released = None, threading.Event(), threading.Event()

    @classmethod
    @contextmanager
    def before(cls, federation):
        tap, keys = cls(), federation.folder / "server"
        trust = ssl.create_default_context(cafile=keys / "authority.crt")
        identity = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        identity.load_cert_chain(keys / "server.crt", keys / "server.key")
        address = f"https://localhost:{federation.port}"

        class Relay(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                call = self.path.split("/")[-1]
                if call == tap._held:
                    tap._reached.set()
                    tap._released.wait()
                answer = server.post(self.path, content=body, headers=self.headers.items())
                tap.calls.append((call, bytes(self.headers), body, answer))
                self.send_response(answer.status_code)
                self.send_header("content-type", answer.headers["content-type"])
                self.send_header("content-length", len(answer.content))
                self.end_headers()
                self.wfile.write(answer.content)

            def log_message(self, *_): ...

        with (
            httpx.Client(base_url=address, verify=trust, trust_env=False, timeout=60) as server,
            ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay,
        ):
            relay.socket = identity.wrap_socket(relay.socket, server_side=True)
            tap.port = relay.server_port
            threading.Thread(target=relay.serve_forever, daemon=True).start()
            try:
                yield tap
            finally:
                relay.shutdown()

    @contextmanager
    def holding(self, call):
        """Keeps the site's calls of this name from the server. The event tells of the first."""
        self._reached.clear()
        self._released.clear()
        self._held = call
        try:
            yield self._reached
        finally:
            self._held = None
            self._released.set()

    def sent_bytes(self):
        return b"".join(headers + body for _, headers, body, _ in self.calls)

    def sent_messages(self):
        """Flower sends a message as a tree of objects, less those that the server has already."""
        objects, roots = {}, []
        for call, _, body, answer in self.calls:
            if call == "push-messages":
                roots += PushMessagesRequest.FromString(body).message_object_trees
            elif call == "push-object":
                pushed = PushObjectRequest.FromString(body)
                objects[pushed.object_id] = pushed.object_content
            elif call == "pull-object":
                content = PullObjectResponse.FromString(answer.content).object_content
                objects[PullObjectRequest.FromString(body).object_id] = content
        return [
            inflate_object_from_contents(root.object_id, objects, keep_object_contents=True)
            for root in roots
        ]
