#!/usr/bin/env python3
"""Time each tool through MCP over HTTP, and check the figures against their targets.

A figure is the 95th percentile of its calls, from sending the request to having read the reply.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from compare import HERE, VIDEOS, made_videos, measure
from score import score

Head = dict[str, Any]
SEARCH_VIDEOS, SEARCH_HOURS_EACH = 250, 4


class Server:
    def __init__(self, url: str) -> None:
        self.url, self.seconds, self.text, self.images = url, 0.0, "", ""
        self.said: Iterable[str] = []

    def get(self, path: str) -> None:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url.removesuffix("/mcp") + path).close()

    def call(self, tool: str, **arguments: Any) -> Head:
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        opener, began = urllib.request.build_opener(urllib.request.ProxyHandler({})), time.monotonic()
        with opener.open(urllib.request.Request(self.url, json.dumps(request).encode(), headers)) as response:
            first, *rest = json.load(response)["result"]["content"]
        head: Head = json.loads(first["text"])
        self.text = "".join(block.get("text", "") for block in rest)
        self.images = "".join(block.get("data", "") for block in rest)
        self.seconds = time.monotonic() - began
        if not head["ok"]:
            sys.exit(f"{tool} {arguments}: {head}")
        return head

    def finish(self, tool: str, **arguments: Any) -> Head:
        head = self.call(tool, **arguments)
        return head if head["status"] == "completed" else self.finish(head["next"]["tool"], **head["next"]["arguments"])

    def milliseconds(self, tool: str, calls: Iterable[dict[str, Any]]) -> list[float]:
        return [self.seconds * 1000 for arguments in calls if self.call(tool, **arguments)]


@contextlib.contextmanager
def serving(program: str, library: Path, data: Path | None = None) -> Iterator[Server]:
    """With an empty data folder, unless one is named."""
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "VIDEO_EVIDENCE_DATA": str(data or empty), "VIDEO_EVIDENCE_PORT": "0"}
        subprocess.run([program, "library", "add", library], env=environment, check=True, stdout=subprocess.DEVNULL)
        with subprocess.Popen([program, "serve"], env=environment, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert process.stderr is not None
                server = Server(process.stderr.readline().split()[-1])
                server.said = process.stderr
                yield server
            finally:
                process.kill()


class Table:
    def __init__(self) -> None:
        self.missed = 0

    def row(self, name: str, figure: str, target: str = "", is_met: bool = True) -> None:
        self.missed += not is_met
        print(f"{name:<58}{figure:<34}{target}{'' if is_met else '  MISSED'}", flush=True)

    def times(self, name: str, milliseconds: list[float], most: float | None = None) -> None:
        ordered = sorted(milliseconds)
        figure = ordered[min(len(ordered) - 1, int(0.95 * len(ordered)))]
        summary = f"{figure:.0f} ms (median {ordered[len(ordered) // 2]:.0f}, n={len(ordered)})"
        self.row(name, summary, f"<= {most:.0f}" if most else "", most is None or figure <= most)


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-nostdin", *map(str, arguments)], check=True)


def time_first_result(table: Table, program: str, folder: Path, name: str) -> None:
    """From the first call to a new server, until a reply has a sheet and both tracks of the first minute."""

    def has_first_minute(text: str) -> bool:
        ends = [re.search(rf"{track} 0:00-(\d+):(\d+) \(", text) for track in ("speech", "screen text")]
        # The edge of what has been heard is claimed three seconds short.
        return all(end and int(end[1]) * 60 + int(end[2]) >= 57 for end in ends)

    with serving(program, folder) as server:
        began, sheet = time.monotonic(), None
        server.call("start_video_analysis", url=f"{name}.mp4", wait_seconds=0)
        while not (sheet and has_first_minute(server.text)):
            server.call("get_video_analysis", wait_seconds=0.1)
            sheet = sheet or (time.monotonic() - began if server.images else None)
        table.times(f"{name}: the first sheet", [sheet * 1000], 3000)
        table.times(f"{name}: the first minute", [(time.monotonic() - began) * 1000], 3000)


def time_looking(table: Table, program: str, folder: Path, name: str, dice: random.Random) -> None:
    with tempfile.TemporaryDirectory() as library:
        ffmpeg("-stream_loop", -1, "-i", folder / f"{name}.mp4", "-c", "copy", "-t", 1200, Path(library) / "video.mp4")
        with serving(program, Path(library)) as server:
            def moments(count: int, last: float = 1199) -> list[float]:
                return [round(dice.uniform(0, last), 2) for _ in range(count)]

            def frames() -> list[float]:
                return server.milliseconds("video", ({"time": at, "quantity": 1} for at in moments(40)))

            def windows(starts: list[float], **more: Any) -> list[float]:
                calls = ({"start_seconds": at, "end_seconds": at + 30, **more} for at in starts)
                return server.milliseconds("get_video_window", calls)

            table.times(f"{name}: open 20 minutes", server.milliseconds("workspace", [{"source": "video.mp4"}]))
            table.times(f"{name}: one frame", frames(), 150)
            for pick in ("scene", "even"):
                grids = server.milliseconds("video", ({"time": at, "pick": pick} for at in moments(5, 300)))
                table.times(f"{name}: 15 frames over 15 minutes, {pick}", grids, 1000)
            charts = server.milliseconds("audio", ({"time": at, "seconds": 15} for at in moments(20, 1185)))
            table.times(f"{name}: all five charts of 15 s", charts, 200)
            table.times(f"{name}: window of 30 s, nothing stored", windows(moments(3, 1170)))
            server.call("start_video_analysis", url="video.mp4", wait_seconds=2)
            busy = frames()
            is_running = server.call("get_video_analysis", wait_seconds=0)["status"] == "running"
            table.times(f"{name}: one frame during an analysis", busy, 500)
            if not is_running:
                sys.exit("the analysis ended before the frames had been timed")
            server.finish("get_video_analysis")
            table.times(f"{name}: stored window, text only", windows(moments(20, 1170), include_frames=False), 50)
            starts = moments(8, 1170)
            table.times(f"{name}: stored window, with new frames", windows(starts))
            table.times(f"{name}: stored window, asked again", windows(starts), 50)


def time_subtitles(table: Table, program: str, folder: Path) -> None:
    video, truth = folder / "subtitled-zh.mp4", folder / "subtitled-zh.truth.json"
    baseline = measure([sys.executable, str(HERE / "baseline.py"), "subtitles", str(video)], truth)
    began = time.monotonic()
    with serving(program, folder) as server:
        server.call("workspace", source=video.name)
        pages = [server.finish("subtitles")]
        while following := pages[-1]["next"]:
            pages.append(server.finish(following["tool"], **following["arguments"]))
        seconds = time.monotonic() - began
    cues = [cue for page in pages for cue in page["segments"]]
    recall = score(json.loads(truth.read_bytes()), {"screen_text": cues})["subtitle_recall"]
    ratio = baseline["seconds"] / seconds
    table.row("subtitles, from a cold start", f"{ratio:.2f}x ({baseline['seconds']} s / {seconds:.1f} s)", ">= 2", ratio >= 2)
    table.row("subtitles, recall", f"{recall} (baseline {baseline['subtitle_recall']})", ">= 0.97", recall >= 0.97)


def time_search(table: Table, program: str, dice: random.Random) -> None:
    """The videos have captions of made-up words in Zipf's distribution, 150 a minute. A fifth are in Chinese."""
    syllables = [consonant + vowel for consonant in "bdfghklmnprstvw" for vowel in "aeiou"]
    lengths = (1 + min(3, rank.bit_length() // 4) for rank in range(80_000))
    spelled = list(dict.fromkeys("".join(dice.choices(syllables, k=length)) for length in lengths))
    characters = [chr(0x4E00 + index) for index in dice.sample(range(6000), 3000)]
    chinese = ["".join(dice.choices(characters, k=2)) for _ in spelled]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(spelled) + 1)))
    quotations: list[tuple[str, str]] = []
    with tempfile.TemporaryDirectory() as library, serving(program, Path(library)) as server:
        blank, began = Path(library) / ".blank.mp4", time.monotonic()
        ffmpeg("-f", "lavfi", "-i", f"color=s=64x64:r=1/600:d={SEARCH_HOURS_EACH * 3600}", blank)
        for number in range(SEARCH_VIDEOS):
            words, gap = (chinese, "") if number % 5 == 0 else (spelled, " ")
            cues = [gap.join(dice.choices(words, cum_weights=weights, k=10)) for _ in range(SEARCH_HOURS_EACH * 900)]
            timed = (f"0:{turn * 4}.0 --> 0:{turn * 4 + 4}.0\n{cue}\n\n" for turn, cue in enumerate(cues))
            (Path(library) / f"{number}.srt").write_text("".join(timed))
            ffmpeg("-i", blank, "-c", "copy", "-metadata", f"title={number}", Path(library) / f"{number}.mp4")
            server.finish("start_video_analysis", url=f"{number}.mp4", depth="quick", max_frames=4)
            turn = dice.randrange(len(cues) - 1)
            quotations.append((str(number), gap.join(cues[turn : turn + 2])))
        server.finish("search_library", query="ready")
        table.row("search: taking in and indexing 1,000 hours", f"{time.monotonic() - began:.0f} s")
        kinds = {
            "one of the commonest words": spelled[:20],
            "a rare word": dice.sample(spelled[5000:], 20),
            "three words": [" ".join(dice.choices(spelled, cum_weights=weights, k=3)) for _ in range(20)],
            "a Chinese word": dice.choices(chinese, cum_weights=weights, k=20),
            "a quotation of 20 words": [text for _, text in quotations[:40]],
        }
        for kind, queries in kinds.items():
            table.times(f"search: {kind}", server.milliseconds("search_library", ({"query": query} for query in queries)), 50)
        firsts = [(title, server.call("search_library", query=text)["results"][0]) for title, text in quotations]
        right = sum(first["title"] == title and first["match"] == "exact" for title, first in firsts) / len(firsts)
        table.row("search: quotations found first and exact", f"{right:.3f}", "1", right == 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", required=True, help="the video-evidence executable")
    parser.add_argument("--videos", required=True, type=Path, help="where made videos are kept")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--only", choices=["first", "looking", "subtitles", "search"])
    args = parser.parse_args()
    folder, table, dice = made_videos(args.videos, args.seed, "10"), Table(), random.Random(args.seed)
    for name in VIDEOS:
        if args.only in (None, "first"):
            time_first_result(table, args.program, folder, name)
        if args.only in (None, "looking"):
            time_looking(table, args.program, folder, name, dice)
    if args.only in (None, "subtitles"):
        time_subtitles(table, args.program, folder)
    if args.only in (None, "search"):
        time_search(table, args.program, dice)
    sys.exit(f"{table.missed} targets missed" if table.missed else 0)


if __name__ == "__main__":
    main()
