"""A strict stand-in for the tunnel's control plane, on loopback, with the caller's side too.

Whatever breaks the protocol is noted in `violations`. Where OpenAI's OpenAPI file lies beside the project, both directions
are also held to it.
"""

import itertools
import json
import queue
import select
import socket
import ssl
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

TUNNEL = "tunnel_" + "0123456789abcdefghijklmnopqrstuv"
KEY = "sk-test_RuntimeKey-4711"
OPENAPI = Path(__file__).resolve().parents[3] / "shared/reference/tunnel-openapi.json"
SERVER_INFO = '{"version":2,"channels":[{"name":"main","stateless":true,"proc_affinity":true}]}'
BODY_KEYS = {"request_id", "channel", "resp_type", "resp_code", "resp_headers", "resp_json"}
REPLY_HEADERS = {
    "content-type",
    "mcp-session-id",
    "mcp-protocol-version",
    "last-event-id",
    "access-control-expose-headers",
    "www-authenticate",
}
ACKNOWLEDGEMENTS = {"notify_ack", "session_termination_response"}
FINAL_TYPES = {
    "jsonrpc": {"jsonrpc_response", "notify_ack"},
    "session_termination": {"session_termination_response"},
    "oauth_discovery": {"oauth_discovery_response"},
}
# A post that left just before the deadline arrives after it, the more so on a busy machine.
IN_FLIGHT = 1.0


def refusal(status, code=None, **headers):
    """Like the real service's, its message quotes the key."""
    error = {"message": f"Incorrect API key provided: {KEY}", "type": "invalid_request_error", "param": None, "code": code}
    return status, json.dumps({"error": error}), {name.replace("_", "-"): value for name, value in headers.items()}


def validators():
    if not OPENAPI.exists():
        return {}
    from jsonschema import Draft202012Validator

    components = json.loads(OPENAPI.read_bytes())["components"]
    names = ["TunnelResponsePayload", "PolledCommandList", "APIErrorResponse", "TunnelClientMetadata"]
    found = {name: Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components}) for name in names}
    failure = components["schemas"]["TunnelResponsePayload"]["properties"]["resp_json"]["x-tunnel-failure-schema"]
    return {**found, "failure": Draft202012Validator(failure)}


@dataclass
class Call:
    item: dict
    seconds: float | None
    tokens: set = field(default_factory=set)
    # Every post, taken or not, as (shard token, bytes, headers).
    attempts: list = field(default_factory=list)
    taken: list = field(default_factory=list)
    stream: queue.SimpleQueue = field(default_factory=queue.SimpleQueue)
    acknowledged: set = field(default_factory=set)
    handed_at: float | None = None
    done: threading.Event = field(default_factory=threading.Event)

    def final(self):
        assert self.done.wait(120), f"no answer to {self.item}"
        return self.taken[-1]

    def result(self):
        return self.final()["resp_json"]["result"]

    def head(self):
        return json.loads(self.result()["content"][0]["text"])


class ControlPlane(ThreadingHTTPServer):
    """`on_poll` and `on_post` script the next requests: a refusal, or "drop", "drop after", "hang", "cut" or "slow"."""

    request_queue_size = 128

    def __init__(self, certificate=None, validates=True, address="127.0.0.1", name="localhost"):
        super().__init__((address, 0), Handler)
        self.tls, self.url = None, f"http://127.0.0.1:{self.server_port}"
        if certificate:
            self.tls, self.url = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), f"https://{name}:{self.server_port}"
            self.tls.load_cert_chain(certificate)
        self.key, self.changed, self.numbers = KEY, threading.Condition(), itertools.count(1)
        self.waiting, self.calls, self.polls, self.requests, self.violations = deque(), {}, [], [], []
        self.on_poll, self.on_post, self.on_metadata = deque(), deque(), deque()
        self.chance, self.ignores_limit, self.open_poll, self.is_closed = lambda kind: None, False, None, False
        self.validators = validators() if validates else {}
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.is_closed = True
        self.shutdown()
        self.socket.close()

    def handle_error(self, *_):
        if not isinstance(sys.exception(), OSError):
            self.violations.append(repr(sys.exception()))

    def require(self, holds, what):
        if not holds:
            self.violations.append(what)

    def validate(self, schema, value):
        if schema in self.validators:
            self.violations += [f"{schema}: {error.message[:200]}" for error in self.validators[schema].iter_errors(value)]

    def command(self, message=None, seconds=55, is_odd=False, **fields):
        """Makes a command without queueing it. One that `is_odd` breaks the schema on purpose."""
        number = next(self.numbers)
        item = {
            "request_id": f"req_{number}",
            "shard_token": f"shard-secret-{number}",
            "command_type": "jsonrpc",
            "channel": "main",
            "created_at": "2027-01-02T08:00:00Z",
            "headers": {},
        }
        item |= {"response_timeout": f"{round(seconds * 1000)}ms"} if seconds is not None else {}
        item |= ({"jsonrpc": message} if message else {}) | fields
        if not is_odd and item["command_type"] != "oauth_discovery":
            self.validate("PolledCommandList", {"commands": [item]})
        return self.calls.setdefault(item["request_id"], Call(item, seconds, {item["shard_token"]}))

    def enqueue(self, *items):
        """Calls, or raw JSON text, all for the same poll."""
        with self.changed:
            self.waiting += [item.item if isinstance(item, Call) else item for item in items]
            self.changed.notify_all()

    def send(self, message=None, **options):
        self.enqueue(call := self.command(message, **options))
        return call

    def repeat(self, call, token=None):
        call.tokens.add(token or call.item["shard_token"])
        self.enqueue({**call.item, "shard_token": token or call.item["shard_token"]})


def has_hung_up(connection):
    return bool(select.select([connection], [], [], 0)[0]) if connection.fileno() >= 0 else True


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, *_):
        pass

    def setup(self):
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def reply(self, status, body="", headers=None, then=None):
        if status >= 400 and body.startswith('{"error": {'):
            self.server.validate("APIErrorResponse", json.loads(body))
        self.send_response(status)
        data = body.encode()
        for name, value in {"Content-Length": len(data), "X-Request-Id": "trace-42", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if then == "slow":
            self.wfile.flush()
            time.sleep(2)
        self.wfile.write(data[: len(data) // 2] if then == "cut" else data)
        self.wfile.flush()
        self.close_connection |= then == "cut"

    def do_GET(self):
        plane, url = self.server, urlsplit(self.path)
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if len(body) < length:
            return self.drop()
        if url.path == f"/v1/mcp/{TUNNEL}":
            return self.relay(body)
        routes = {("GET", ""): self.metadata, ("GET", "/poll"): self.poll, ("POST", "/response"): self.post}
        route = routes.get((self.command, url.path.removeprefix(f"/v1/tunnels/{TUNNEL}")))
        plane.requests.append((url.path, self.headers))
        plane.require(route, f"a request for {self.command} {url.path}")
        plane.require(self.headers["X-Tunnel-MCP-Server-Info"] == SERVER_INFO, "wrong server info")
        plane.require("X-Tunnel-Client-Capabilities" not in self.headers, "it claims capabilities")
        if self.headers["Authorization"] != f"Bearer {plane.key}":
            plane.require(plane.key != KEY, "a wrong key")
            return self.reply(*refusal(403 if route == self.metadata else 401, "invalid_api_key"))
        route(dict(parse_qsl(url.query)), body) if route else self.reply(*refusal(404))

    do_POST = do_DELETE = do_GET

    def drop(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def scripted(self, kind, script):
        return script.popleft() if script else self.server.chance(kind)

    def metadata(self, *_):
        found = {"id": TUNNEL, "name": "Living room", "description": "", "extra": 1}
        self.server.validate("TunnelClientMetadata", found)
        self.reply(*self.scripted("metadata", self.server.on_metadata) or (200, json.dumps(found)))

    def poll(self, query, _):
        plane, limit, wait = self.server, int(query["limit"]), int(query["timeout_ms"]) / 1000
        plane.require(1 <= limit <= 25 and wait > 0 and len(query) == 2, f"a poll with {query}")
        with plane.changed:
            plane.require(not plane.open_poll or has_hung_up(plane.open_poll), "overlapping polls")
            plane.open_poll, until, action, items = self.connection, time.monotonic() + wait, None, []
            plane.polls.append({"at": time.monotonic(), "limit": limit, "wait": wait, "port": self.client_address[1]})
            while not has_hung_up(self.connection) and not plane.is_closed:
                if action != "hang" and (plane.on_poll or plane.waiting or time.monotonic() >= until):
                    if (action := self.scripted("poll", plane.on_poll)) != "hang":
                        count = 0 if isinstance(action, tuple) else len(plane.waiting) if plane.ignores_limit else limit
                        items = [plane.waiting.popleft() for _ in range(min(count, len(plane.waiting)))]
                        break
                plane.changed.wait(0.05)
            if plane.open_poll is self.connection:
                plane.open_poll = None
        if isinstance(action, tuple):
            return self.reply(*action)
        if action in ("drop", "hang") or plane.is_closed:
            return self.drop()
        for item in items:
            if isinstance(item, dict) and action != "cut":
                plane.calls[item["request_id"]].handed_at = time.monotonic()
        listed = ", ".join(item if isinstance(item, str) else json.dumps(item) for item in items)
        self.reply(*(200, f'{{"commands": [{listed}], "next": 1}}') if items or action else (204,), then=action)

    def post(self, _, raw):
        plane, body, token = self.server, json.loads(raw), self.headers["X-Tunnel-Shard-Token"]
        call, kind = plane.calls[body["request_id"]], body["resp_type"]
        self.check_post(call, body, raw, token)
        call.attempts.append((token, raw, self.headers))
        action = self.scripted(kind, plane.on_post)
        if isinstance(action, tuple):
            return self.reply(*action)
        if action == "drop":
            return self.drop()
        with plane.changed:
            if is_pending := not call.done.is_set():
                call.taken.append(body)
                call.stream.put(body)
            if kind != "jsonrpc_notify":
                call.acknowledged |= {token} if action != "drop after" else set()
                call.done.set()
        if action == "drop after":
            return self.drop()
        self.reply(*(200, '{"status": "ok"}') if is_pending else refusal(404, "pending_request_not_found"))

    def check_post(self, call, body, raw, token):
        plane, kind, answer, item = self.server, body["resp_type"], body.get("resp_json"), call.item
        if kind != "oauth_discovery_response":
            plane.validate("TunnelResponsePayload", body)
        plane.require(set(body) <= BODY_KEYS and "resp_code" in body, f"the keys {set(body)}")
        plane.require(token in call.tokens and token.encode() not in raw, "a wrong or misplaced shard token")
        plane.require(self.headers["Content-Type"] == "application/json", "a post that is not JSON")
        plane.require(token not in call.acknowledged, f"a post after the final reply to {item['request_id']}")
        plane.require(call.seconds is None or time.monotonic() < call.handed_at + call.seconds + IN_FLIGHT, "a late post")
        plane.require(kind in FINAL_TYPES[item["command_type"]] | {"jsonrpc_notify"}, f"{kind} for {item['command_type']}")
        plane.require(answer is None if kind in ACKNOWLEDGEMENTS else isinstance(answer, dict), f"the JSON of a {kind}")
        for name, values in body.get("resp_headers", {}).items():
            plane.require(name.lower() in REPLY_HEADERS and isinstance(values, list) and all(values), f"the header {name}")
        if kind == "jsonrpc_response":
            plane.require(json.dumps(answer["id"]) == json.dumps(item["jsonrpc"]["id"]), "a changed id")
            if isinstance(data := answer.get("error", {}).get("data"), dict) and "tunnel_failure" in data:
                plane.validate("failure", data["tunnel_failure"])

    def relay(self, body):
        """What ChatGPT sees: its request becomes a command, and the posts become JSON or a stream of events."""
        if self.command == "GET":
            return self.reply(405)
        headers = {name: [value] for name, value in self.headers.items() if name.lower() not in ("host", "content-type")}
        kind = "jsonrpc" if self.command == "POST" else "session_termination"
        call = self.server.send(json.loads(body) if body else None, headers=headers, command_type=kind)
        post = call.stream.get(timeout=60)
        [media_type] = post.get("resp_headers", {}).get("Content-Type", ["application/json"])
        if media_type == "application/json":
            text = json.dumps(post["resp_json"]) if "resp_json" in post else ""
            return self.reply(post["resp_code"], text, {"Content-Type": media_type})
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
        while post:
            self.server.require(post["resp_headers"]["Content-Type"] == [media_type], "a stream that changes its type")
            self.wfile.write(f"data: {json.dumps(post['resp_json'])}\n\n".encode())
            self.wfile.flush()
            post = post["resp_type"] == "jsonrpc_notify" and call.stream.get(timeout=60)
