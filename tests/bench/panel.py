#!/usr/bin/env python3
"""Time the panel's pages with 5,000 videos while an analysis runs, and measure the memory that a 4 GiB upload takes."""

import argparse
import http.client
import os
import re
import ssl
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlencode

from compare import made_videos
from endurance import daemon, made_library
from tools import Server, Table, ffmpeg, serving

UPLOAD_BYTES = 4 << 30


class Panel:
    """Over HTTPS, as on the LAN, and newly claimed."""

    def __init__(self, program: str, server: Server, data: Path) -> None:
        origin = next(line for line in server.said if "https://" in line).split()[-1]
        context = ssl.create_default_context(cafile=data / "lan-ca.pem")
        self.connection = http.client.HTTPSConnection(origin.removeprefix("https://"), context=context, blocksize=1 << 20)
        self.headers = {"Origin": origin}
        environment = os.environ | {"VIDEO_EVIDENCE_DATA": str(data)}
        code = subprocess.check_output([program, "panel", "reset"], env=environment).split()[-1]
        self.send("POST", "/claim", urlencode({"code": code, "password": "benchmark", "again": "benchmark"}))
        self.headers["x-csrf"] = re.findall(r'name="csrf" content="(\w+)"', self.send("GET", "/").decode())[0]

    def send(self, method: str, path: str, body: str | BinaryIO | None = None) -> bytes:
        length = {} if body is None or isinstance(body, str) else {"Content-Length": str(os.fstat(body.fileno()).st_size)}
        # The server closes a connection that has been idle for a while.
        self.connection.close()
        self.connection.request(method, path, body, self.headers | length)
        response = self.connection.getresponse()
        if response.status >= 400 or response.getheader("Location", "").startswith("/login"):
            sys.exit(f"{path}: {response.status} {response.read()!r}")
        if cookie := response.getheader("Set-Cookie"):
            self.headers["Cookie"] = cookie.split(";")[0]
        return response.read()

    def milliseconds(self, path: str) -> float:
        time.sleep(0.15)
        began = time.monotonic()
        self.send("GET", path)
        return (time.monotonic() - began) * 1000


def time_pages(table: Table, server: Server, panel: Panel, video: Path, folder: Path) -> None:
    ffmpeg("-stream_loop", 11, "-i", video, "-c", "copy", "-metadata", f"comment={time.time()}", folder / ".long.mp4")
    ffmpeg("-i", video, "-c", "copy", "-metadata", f"comment={time.time()}", folder / ".short.mp4")
    stored = server.finish("start_video_analysis", url=".short.mp4")["video_id"]
    running = server.call("start_video_analysis", url=".long.mp4", wait_seconds=20)["video_id"]
    pages = {
        "the page of a video being analysed": f"/videos/{running}",
        "the page of a video of ten minutes": f"/videos/{stored}",
        "a cover in the library": f"/videos/{stored}/cover",
    }
    for path in ("/", "/library", "/library?page=200", "/library?show=files", "/library?q=number+77", "/connect", "/settings"):
        pages[path] = path
    for name, path in (pages | {"/maintenance": "/maintenance"}).items():
        table.times(name, [panel.milliseconds(path) for _ in range(40)], 100)
    if server.call("get_video_analysis", job_id=running, wait_seconds=0)["status"] != "running":
        sys.exit("the analysis ended before the pages had been timed")
    for each in (stored, running):
        panel.send("POST", f"/videos/{each}", "act=delete")


def measure_upload(table: Table, panel: Panel, video: Path) -> None:
    with tempfile.TemporaryFile() as file, ThreadPoolExecutor(1) as pool:
        file.write(video.read_bytes() + bytes(4) + b"free")
        file.truncate(UPLOAD_BYTES)
        file.seek(0)
        process = daemon()
        before = peak = process.memory_info().rss
        began, upload = time.monotonic(), pool.submit(panel.send, "PUT", "/library/videos?name=large.mp4", file)
        while not upload.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        added, seconds = (peak - before) / 1e6, time.monotonic() - began
        table.row(
            f"an upload of 4 GiB, as {upload.result().decode()}", f"+{added:.1f} MB, in {seconds:.0f} s", "< 20", added < 20
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", required=True, help="the video-evidence executable")
    parser.add_argument("--videos", required=True, type=Path, help="where made videos are kept")
    parser.add_argument("--seed", default="1")
    args, table = parser.parse_args(), Table()
    video, (folder, data) = made_videos(args.videos, args.seed, "10") / "lecture-en.mp4", made_library(args.program, args.videos)
    os.environ["VIDEO_EVIDENCE_PANEL_LISTEN"] = "127.0.0.1:0"
    with serving(args.program, folder, data) as server:
        time_pages(table, server, Panel(args.program, server, data), video, folder)
    with tempfile.TemporaryDirectory(dir=args.videos) as empty, serving(args.program, folder, Path(empty)) as server:
        measure_upload(table, Panel(args.program, server, Path(empty)), video)
    sys.exit(f"{table.missed} targets missed" if table.missed else 0)


if __name__ == "__main__":
    main()
