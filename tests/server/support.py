"""The real program in a folder of its own, and the small servers that the tests set up for it."""

import contextlib
import http.client
import json
import os
import re
import socket
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
TOOLS = PROJECT / "target/test-tools"
PROGRAM = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")) / "release/video-evidence"
# The endurance tests then take their long form.
LONG = bool(os.environ.get("LONG"))
ERAS = ["legacy", "2026-07-28"]
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def tool(name, id=1, meta=None, **arguments):
    params = {"name": name, "arguments": arguments} | ({"_meta": meta} if meta else {})
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}


def eventually(check, seconds=120):
    until = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < until, "it never happened"
        time.sleep(0.02)
    return found


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def children(process, role=""):
    """The ids of those whose command line holds this."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, parent = (entry / "stat").read_text().rpartition(") ")[2].split()[:2]
            if int(parent) == process.pid and state != "Z" and role.encode() in (entry / "cmdline").read_bytes():
                found.append(int(entry.name))
    return found


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def ffmpeg(arguments, folder):
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-nostdin", *arguments.split()], cwd=folder, check=True)


def make_certificate(folder, name, host="localhost"):
    """Returns the file of its authority, and the file of itself with its key."""
    ca, site, key = (folder / f"{name}-{part}.pem" for part in ("ca", "site", "key"))
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30".split()
    subprocess.run(
        [*new, "-keyout", key, "-out", ca, "-subj", f"/CN={name}", "-addext", "keyUsage=keyCertSign"],
        check=True,
        capture_output=True,
    )
    leaf = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName=DNS:{host}"]
    made = subprocess.run(
        [*new, "-CA", ca, "-CAkey", key, "-keyout", "-", "-subj", "/CN=localhost", *leaf], check=True, capture_output=True
    )
    site.write_bytes(made.stdout)
    return ca, site


def https(port, ca, message=None, token=None, path="/mcp", host="localhost", **headers):
    """Returns the status, the headers, and the JSON if there is any."""
    connection = http.client.HTTPSConnection(host, port, context=ssl.create_default_context(cafile=ca), timeout=60)
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"} | {
        name.replace("_", "-"): value for name, value in headers.items()
    }
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    try:
        connection.request("POST" if message else "GET", path, message and json.dumps(message), headers)
        response = connection.getresponse()
        body = response.read()
        return response.status, response.headers, json.loads(body) if body.startswith(b"{") else None
    finally:
        connection.close()


class Box:
    def __init__(self, folder, library):
        self.folder, self.data, self.library, self.processes = folder, folder / "data", library, []
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "VIDEO_EVIDENCE_DATA": str(self.data),
            "VIDEO_EVIDENCE_MODELS": str(TOOLS / "models"),
            "VIDEO_EVIDENCE_PORT": "0",
            "VIDEO_EVIDENCE_FETCH_BETTER_MODELS": "false",
        }
        self.data.mkdir(parents=True, exist_ok=True)
        self.settings = {}
        self.configure(library_folders=[str(library)])

    def configure(self, **settings):
        self.settings = {key: value for key, value in (self.settings | settings).items() if value is not None}
        (self.data / "new").write_text(
            "".join(f"{key} = {json.dumps(value, default=str)}\n" for key, value in self.settings.items())
        )
        (self.data / "new").rename(self.data / "settings.toml")

    def run(self, *arguments, typed="", status=0):
        done = subprocess.run(
            [PROGRAM, *arguments], env=self.environment, input=typed, capture_output=True, text=True, timeout=120
        )
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done.stdout if status != 1 else done.stdout + done.stderr

    def begin(self, *arguments):
        return self.spawn([PROGRAM, *arguments], env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def analyze(self, source, *options):
        return json.loads(self.run("analyze", "--json", source, *options))

    def request(self, path, body=None, **headers):
        """To the server on loopback. Returns the status and the text."""
        connection = http.client.HTTPConnection(self.url.split("/")[2], timeout=120)
        headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        with contextlib.closing(connection):
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def call(self, name, **arguments):
        """The reply's first object, with its further text as `text` and its pictures as `images`."""
        head, *rest = json.loads(self.request("/mcp", json.dumps(tool(name, **arguments)))[1])["result"]["content"]
        images = [block["data"] for block in rest if "data" in block]
        return json.loads(head["text"]) | {"text": "".join(block.get("text", "") for block in rest), "images": images}

    def videos(self):
        """The titles of those that have been opened, by a server that runs."""
        return sorted(video["title"] for video in self.call("workspace", action="list")["videos"] if video["id"])

    def spawn(self, command, **options):
        self.processes.append(subprocess.Popen(command, **{"stdin": subprocess.DEVNULL} | options))
        return self.processes[-1]

    def serve(self, **variables):
        self.log_file = self.folder / f"serve-{len(self.processes)}.log"
        with self.log_file.open("w") as log:
            self.server = self.spawn([PROGRAM, "serve"], env=self.environment | variables, stderr=log)
        eventually(lambda: re.search("MCP is at.*\n", self.log()) or self.server.poll() is not None)
        self.url = (re.search(r"MCP is at (\S+)", self.log()) or [None, None])[1]
        assert self.url, self.log()
        eventually((self.data / "server.sock").exists)

    def port(self, way):
        return int(eventually(lambda: re.search(rf"{way}.*:(\d+)(/mcp)?\n", self.log()))[1])

    def stop(self):
        self.server.kill()
        self.server.wait()

    def log(self):
        return self.log_file.read_text()

    def checks(self):
        return {check["name"]: check for check in json.loads(self.run("doctor", "--json", status=None))["checks"]}

    def node(self, script, *arguments, **options):
        environment = {"PATH": str(TOOLS / "node/bin")} | options.pop("env", {})
        command = [TOOLS / "node/bin/node", TOOLS / "clients" / script, *map(str, arguments)]
        return self.spawn(command, env=environment, stdout=subprocess.PIPE, text=True, **options)

    def client(self, era, url, *calls, **variables):
        """The results of these calls by the official TypeScript client."""
        process = self.node("client.js", era, url, stdin=subprocess.PIPE, env=variables)
        lines = process.communicate("".join(json.dumps(call) + "\n" for call in calls), timeout=120)[0].splitlines()
        assert len(lines) == len(calls)
        return [json.loads(line) for line in lines]

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


class Model(ThreadingHTTPServer):
    """Describes pictures as an OpenAI-compatible service does. While `may_answer` is clear, it makes a call slow."""

    def __init__(self):
        model = self

        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *_):
                pass

            def do_POST(self):
                model.requests.append((self.path, self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
                model.may_answer.wait(120)
                self.send_response(model.status)
                self.end_headers()
                self.wfile.write(json.dumps({"choices": [{"message": {"content": model.text}}]}).encode())

        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.may_answer, self.status, self.text = [], threading.Event(), 200, "Coloured bars."
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, *_):
        pass
