#!/usr/bin/env python3
"""Time the same calls on loopback HTTP, through the tunnel, and on the LAN listener, and check what the tunnel adds.

The tunnel's time is the caller's: to the stand-in for the control plane over TLS, from there to the server, and back.
The stand-in's own work counts against it.
"""

import argparse
import http.client
import json
import ssl
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from compare import HERE, made_videos
from tools import Table

sys.path.append(str(HERE.parent / "server"))

from control_plane import KEY, TUNNEL, ControlPlane  # noqa: E402
from support import LIST, Box, make_certificate, tool  # noqa: E402

CALLS = 300
MOST_ADDED = 10


class Caller:
    def __init__(self, url: str, ca: Path | None = None, token: str = "") -> None:
        address = urlsplit(url)
        self.path, self.connection = address.path, http.client.HTTPConnection(address.netloc)
        if ca:
            self.connection = http.client.HTTPSConnection(address.netloc, context=ssl.create_default_context(cafile=ca))
        self.headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        self.headers |= {"Authorization": f"Bearer {token}"} if token else {}

    def call(self, message: Any) -> tuple[float, bytes]:
        began = time.monotonic()
        self.connection.request("POST", self.path, json.dumps(message).encode(), self.headers)
        body = self.connection.getresponse().read()
        milliseconds = (time.monotonic() - began) * 1000
        if json.loads(body)["result"].get("isError"):
            sys.exit(body.decode())
        return milliseconds, body


def compare(table: Table, name: str, message: Any, direct: Caller, tunnel: Caller, lan: Caller) -> None:
    size = len(direct.call(message)[1])
    rounds = [[caller.call(message)[0] for caller in (direct, tunnel, lan)] for _ in range(CALLS)]
    tunnel_adds, lan_adds = ([times[way] - times[0] for times in rounds] for way in (1, 2))
    worst = statistics.quantiles(tunnel_adds, n=20)[-1]
    figure = f"{worst:.1f} ms (median {statistics.median(tunnel_adds):.1f}; LAN {statistics.median(lan_adds):.1f})"
    table.row(f"{name}, {size / 1000:.0f} kB: the tunnel adds", figure, f"< {MOST_ADDED}", worst < MOST_ADDED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", help="ignored: it is the one that the tests use")
    parser.add_argument("--videos", required=True, type=Path, help="where made videos are kept")
    parser.add_argument("--seed", default="1")
    args = parser.parse_args()
    table = Table()
    with tempfile.TemporaryDirectory() as folder:
        box = Box(Path(folder), made_videos(args.videos, args.seed, "10").resolve())
        ca, certificate = make_certificate(Path(folder), "service")
        plane = ControlPlane(certificate, validates=False)
        box.configure(tunnel_id=TUNNEL, tunnel_base_url=plane.url, tunnel_ca=ca, lan_listen="127.0.0.1:0", calls_per_minute=10**6)
        try:
            token = box.run("token", "add", "bench").strip()
            box.serve(CONTROL_PLANE_API_KEY=KEY)
            lan = Caller(f"https://localhost:{box.port('LAN')}/mcp", box.data / "lan-ca.pem", token)
            callers = Caller(box.url), Caller(f"{plane.url}/v1/mcp/{TUNNEL}", ca), lan
            opened = json.loads(callers[0].call(tool("workspace", source="subtitled-zh.mp4"))[1])
            video = json.loads(opened["result"]["content"][0]["text"])["video_id"]
            compare(table, "the tools' list", LIST, *callers)
            compare(table, "opening a video", tool("workspace", source=video), *callers)
            compare(table, "a stored grid of frames", tool("video", video_id=video), *callers)
            compare(table, "the largest grid", tool("video", video_id=video, quality="max", quantity=30), *callers)
        finally:
            box.close()
    sys.exit(f"{table.missed} targets missed; {plane.violations}" if table.missed or plane.violations else 0)


if __name__ == "__main__":
    main()
