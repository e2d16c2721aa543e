#!/usr/bin/env python3
"""Time links, and count their bytes, against the stand-in for the sites, and check the figures against their targets.

Each figure is from a new server with an empty data folder, through MCP over HTTP. The videos have human captions.
"""

import argparse
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from compare import HERE, made_videos
from tools import Server, Table, serving

NAMES = ("lecture-en", "subtitled-zh")
MEGABITS = 50
# So slow that the footage takes longer to download than to analyse.
SLOW_MEGABITS = 12


class StandIn:
    def __init__(self, proxy: str, program: str) -> None:
        self.proxy, self.program = proxy, program

    def control(self, path: str, method: str = "POST") -> Any:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(self.proxy + path, method=method)) as response:
            return json.load(response)

    def sent(self) -> int:
        return int(self.control("/stats", "GET")["bytes"])

    @contextlib.contextmanager
    def server(self, library: Path, megabits: int = MEGABITS) -> Iterator[Server]:
        self.control("/reset")
        self.control(f"/set?rate={megabits * 125_000}")
        with serving(self.program, library) as server:
            yield server


def with_captions(made: Path, folder: Path, name: str) -> Path:
    def clock(seconds: float) -> str:
        return time.strftime("%H:%M:%S", time.gmtime(seconds)) + f",{int(seconds * 1000) % 1000:03}"

    speech = json.loads((made / f"{name}.truth.json").read_bytes())["speech"]
    cues = (f"{n}\n{clock(line['start'])} --> {clock(line['end'])}\n{line['text']}\n\n" for n, line in enumerate(speech, 1))
    (folder / f"{name}.srt").write_text("".join(cues), encoding="utf-8")
    if not (folder / f"{name}.mp4").exists():
        os.link(made / f"{name}.mp4", folder / f"{name}.mp4")
    return folder / f"{name}.mp4"


def seconds_to_finish(server: Server, url: str, depth: str = "standard") -> float:
    began = time.monotonic()
    server.finish("start_video_analysis", url=url, depth=depth)
    return time.monotonic() - began


def time_first_answer(table: Table, server: Server, name: str, link: str, last_words: str) -> None:
    began = time.monotonic()
    head = server.call("start_video_analysis", url=link, wait_seconds=0)
    has_all = "metadata" in head and (last_words in server.text or "The timeline goes on" in server.text)
    transcript = time.monotonic() - began
    while not head["contact_sheet_available"]:
        head = server.call("get_video_analysis", wait_seconds=0.1)
    seconds = time.monotonic() - began
    figure = f"{seconds:.1f} s (text at {transcript:.1f} s)"
    table.row(f"{name}: metadata, transcript and a sheet", figure, "<= 5", has_all and seconds <= 5)


def time_video(table: Table, site: StandIn, video: Path, link: str, streams: Path, dice: random.Random) -> None:
    name, library = video.stem, video.parent
    whole = sum((streams / stream).stat().st_size for stream in ("720p.mp4", "audio.m4a"))
    with site.server(library) as server:
        time_first_answer(table, server, name, link, video.with_suffix(".srt").read_text().split()[-1])
    with site.server(library) as server:
        seconds, share = seconds_to_finish(server, link, "quick"), site.sent() / whole
        table.row(f"{name}: quick, of {whole / 1e6:.0f} MB", f"{share:.1%} in {seconds:.1f} s", "< 20%", share < 0.2)
    windows = []
    for start in (round(dice.uniform(0, 590), 1) for _ in range(5)):
        with site.server(library) as server:
            began = time.monotonic()
            server.call("workspace", source=link)
            server.finish("get_video_window", start_seconds=start, end_seconds=start + 10)
            windows.append((site.sent() / 1e6, time.monotonic() - began))
    megabytes, seconds = (max(figures) for figures in zip(*windows, strict=True))
    table.row(f"{name}: opening and a 10 s window, worst of 5", f"{megabytes:.1f} MB, {seconds:.1f} s", "< 4 MB", megabytes < 4)
    with site.server(library) as server:
        server.call("workspace", source=link)
        table.times(f"{name}: opening", [server.seconds * 1000])
        frames = ({"time": round(dice.uniform(0, 599), 2), "quantity": 1} for _ in range(20))
        table.times(f"{name}: one frame", server.milliseconds("video", frames))
        table.times(f"{name}: 15 frames", server.milliseconds("video", [{}]))
    with site.server(library) as server:
        local = seconds_to_finish(server, video.name)
    for megabits in (MEGABITS, SLOW_MEGABITS):
        with site.server(library, megabits) as server:
            seconds, download = seconds_to_finish(server, link), whole / megabits / 125_000
        ratio = seconds / max(local, download)
        figure = f"{ratio:.2f}x ({seconds:.1f}; {local:.1f} and {download:.1f} s)"
        table.row(f"{name}: standard at {megabits} Mbit/s; file, download", figure, "<= 1.3", ratio <= 1.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", required=True, help="the video-evidence executable")
    parser.add_argument("--videos", required=True, type=Path, help="where made videos are kept")
    parser.add_argument("--seed", default="1")
    args = parser.parse_args()
    made, table, dice = made_videos(args.videos, args.seed, "10"), Table(), random.Random(args.seed)
    state = made / "stand-in"
    with tempfile.TemporaryDirectory(dir=args.videos) as library:
        videos = [with_captions(made, Path(library), name) for name in NAMES]
        command = [sys.executable, HERE.parent / "mock-platforms" / "serve.py", state, *videos, "--heights", "720"]
        with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout is not None
                ready = json.loads(process.stdout.readline())
                os.environ |= {"VIDEO_EVIDENCE_SITE_PROXY": ready["proxy"], "VIDEO_EVIDENCE_EXTRA_CA": ready["ca"]}
                site = StandIn(ready["proxy"], args.program)
                # The footage's streams are the larger.
                folders = sorted(state.glob("media/*-all"), key=lambda folder: (folder / "720p.mp4").stat().st_size)
                for number, (video, streams) in enumerate(zip(videos, folders, strict=True), 1):
                    time_video(table, site, video, f"https://youtu.be/mockVideo0{number}", streams, dice)
                with site.server(Path(library)) as server:
                    table.times("search_videos, ten results", server.milliseconds("search_videos", [{"query": "talk"}]))
            finally:
                process.kill()
    sys.exit(f"{table.missed} targets missed" if table.missed else 0)


if __name__ == "__main__":
    main()
