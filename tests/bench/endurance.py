#!/usr/bin/env python3
"""Measure what must stay flat: memory under many clients, over a long video and at rest, and the start of a large library."""

import argparse
import contextlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from compare import HERE, resident_bytes
from tools import Server, Table, ffmpeg, serving

CLIENTS, SOAK_SECONDS, LIBRARY_VIDEOS = 32, 600, 5000
ROOMS = ("blue", "green", "yellow", "purple")
# They differ from call to call, or between copies of a video.
PASSING = {"trace_id", "cache_status", "video_id", "job_id", "analysis_id", "next", "link", "path", "bytes", "seconds_taken"}

Call = tuple[str, dict[str, Any]]


def make_clip(path: Path, room: str, seconds: int, pattern: str = "testsrc2=") -> None:
    """A moving pattern, a number that changes every four seconds, and one sentence."""
    said, shown = path.with_suffix(".said"), path.with_suffix(".shown")
    said.write_text(f"The meeting starts at nine on Tuesday in the {room} room.")
    shown.write_text(f"The {room} slide %{{eif:1+floor(t/4):d}}")
    picture = f"{pattern}s=640x90:r=25,pad=640:360:color=white,drawtext=textfile={shown}:fontsize=36:x=60:y=150"
    sources = ["-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", f"flite=textfile={said}:voice=rms,apad"]
    ffmpeg(*sources, "-t", seconds, "-pix_fmt", "yuv420p", "-preset", "veryfast", "-metadata", f"title={room}", path)


def copy_under_another_id(video: Path, name: str) -> str:
    video.with_name(name).write_bytes(video.read_bytes() + (24).to_bytes(4) + b"free" + os.urandom(16))
    return name


@contextlib.contextmanager
def stand_in(folder: Path, video: Path) -> Iterator[None]:
    command = [sys.executable, HERE.parent / "mock-platforms" / "serve.py", folder, video, "--heights", "360"]
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            ready = json.loads(process.stdout.readline())
            os.environ |= {"VIDEO_EVIDENCE_SITE_PROXY": ready["proxy"], "VIDEO_EVIDENCE_EXTRA_CA": ready["ca"]}
            yield
        finally:
            process.kill()


def answer(server: Server, tool: str, arguments: dict[str, Any]) -> str:
    head = server.finish(tool, **arguments)
    text = [line for line in server.text.splitlines() if not line.startswith("Link to")]
    return json.dumps([{name: value for name, value in head.items() if name not in PASSING}, text, hash(server.images)])


def daemon() -> psutil.Process:
    return next(child for child in psutil.Process().children() if child.cmdline()[1:] == ["serve"])


def soak(table: Table, program: str, folder: Path, dice: random.Random) -> None:
    """Each answer is held against the one that the same call got when it was alone."""
    for room in ROOMS:
        make_clip(folder / f"{room}.mp4", room, 40)
    with stand_in(folder / ".stand-in", folder / "blue.mp4"), serving(program, folder) as server:
        calls: list[Call] = [("search_videos", {"query": "talk", "platforms": ["youtube"], "max_results": 3})]
        for source in [f"{room}.mp4" for room in ROOMS] + ["https://youtu.be/mockVideo01"]:
            video = server.finish("start_video_analysis", url=source)["video_id"]
            calls += [("start_video_analysis", {"url": source}), ("workspace", {"source": source})]
            for at in dice.sample(range(30), 6):
                calls += [
                    ("get_video_analysis", {"job_id": video}),
                    ("get_video_window", {"analysis_id": video, "start_seconds": at, "end_seconds": at + 8}),
                    ("video", {"video_id": video, "time": at, "seconds": 8, "quantity": dice.choice([1, 6])}),
                    ("audio", {"video_id": video, "time": at, "seconds": 5}),
                    ("subtitles", {"video_id": video, "time": at % 3, "mode": dice.choice(["ocr", "stt"])}),
                    ("search_library", {"video_id": video, "query": f"slide {at // 4 + 1}"}),
                ]
        expected = [answer(server, *call) for call in calls]
        fresh = answer(server, "start_video_analysis", {"url": "green.mp4"})
        until, memory = time.monotonic() + SOAK_SECONDS, list[tuple[int, int]]()

        def client(number: int) -> list[bool]:
            own, own_dice, are_right = Server(server.url), random.Random(number), list[bool]()
            while time.monotonic() < until:
                # One of them keeps an analysis running all the time.
                if number == 0:
                    name = copy_under_another_id(folder / "green.mp4", f"copy-{len(are_right)}.mp4")
                    own.finish("start_video_analysis", url=name)
                    are_right.append(answer(own, "start_video_analysis", {"url": name}) == fresh)
                else:
                    index = own_dice.randrange(len(calls))
                    are_right.append((given := answer(own, *calls[index])) == expected[index])
                    if not are_right[-1]:
                        print(calls[index], given, expected[index], sep="\n")
            return are_right

        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = pool.map(client, range(CLIENTS))
            while time.monotonic() < until:
                memory.append((daemon().memory_info().rss, resident_bytes(daemon())))
                time.sleep(0.5)
            results = list(clients)
        wrong, count = sum(each.count(False) for each in results), sum(map(len, results))
        table.row(f"{CLIENTS} clients: wrong answers", f"{wrong} of {count}, {len(results[0])} analyses", "0", wrong == 0)
        fifth = len(memory) // 5
        for column, name in enumerate(("the daemon", "all processes")):
            early, late = (
                statistics.median(row[column] for row in rows) / 1e6 for rows in (memory[fifth : 2 * fifth], memory[-fifth:])
            )
            table.row(f"{name}, second and last fifth", f"{early:.0f} MB, {late:.0f} MB", "<= 1.1x", late <= early * 1.1)
        rest(table, "after that")


def rest(table: Table, when: str) -> None:
    time.sleep(70)
    megabytes, workers = daemon().memory_info().rss / 1e6, len(daemon().children())
    heap = megabytes - daemon().memory_info().shared / 1e6
    table.row(f"idle {when}", f"{megabytes:.1f} MB, {heap:.1f} not from files", "< 25", megabytes < 25 and not workers)


def processor_seconds() -> float:
    return os.times().children_user + os.times().children_system


def long_video(table: Table, program: str, folder: Path, endings: list[str]) -> None:
    make_clip(folder / "clip.mp4", "blue", 60, "gradients=seed=1:")
    for ending in endings:
        figures = []
        for hours in (1, 10):
            video = folder / f"long.{ending}"
            ffmpeg("-stream_loop", hours * 60 - 1, "-i", folder / "clip.mp4", "-c", "copy", video)
            with tempfile.TemporaryDirectory() as data, tempfile.TemporaryFile() as output:
                began, peak, environment = processor_seconds(), 0, {**os.environ, "VIDEO_EVIDENCE_DATA": data}
                process = psutil.Popen([program, "analyze", video], stdout=output, env=environment)
                while process.poll() is None:
                    peak = max(peak, resident_bytes(process))
                    time.sleep(0.05)
                figures.append((processor_seconds() - began, peak / 1e6))
                output.seek(0)
                if process.returncode != 0 or output.read().count(b"blue room") != hours * 60:
                    sys.exit(f"not every sentence of {hours} hours was heard")
        (short_time, short_peak), (long_time, long_peak) = figures
        table.row(
            f"{ending}, 1 and 10 hours: memory",
            f"{short_peak:.0f} MB, {long_peak:.0f} MB",
            "<= 1.1x",
            long_peak <= short_peak * 1.1,
        )
        table.row(
            f"{ending}, 1 and 10 hours: processor time",
            f"{short_time:.0f} s, {long_time:.0f} s",
            "<= 11x",
            long_time <= short_time * 11,
        )


def made_library(program: str, videos: Path) -> tuple[Path, Path]:
    """The folder of its files, and its data folder. They are kept, since making them takes some minutes."""
    folder, data = videos.resolve() / "library", videos.resolve() / "library-data"
    if (folder / ".made").exists():
        return folder, data
    folder.mkdir(exist_ok=True)
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=160x90:r=2:d=2", folder / ".first.mp4")
    shutil.rmtree(data, ignore_errors=True)
    with serving(program, folder, data) as server:

        def take_in(number: int) -> None:
            name = copy_under_another_id(folder / ".first.mp4", f"{number}.mp4")
            (folder / f"{number}.srt").write_text(f"0:0.0 --> 0:2.0\nThis is talk number {number}.\n")
            Server(server.url).finish("start_video_analysis", url=name, depth="quick", max_frames=4)

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(take_in, range(LIBRARY_VIDEOS)))
        server.finish("search_library", query="talk")
    (folder / ".made").touch()
    return folder, data


def large_library(table: Table, program: str, folder: Path, data: Path) -> None:
    """The start is after a kill, and lasts until `/readyz` and a stored analysis have both answered."""
    began = time.monotonic()
    with serving(program, folder, data) as server:
        server.get("/readyz")
        status, seconds = server.call("start_video_analysis", url="77.mp4", depth="quick", max_frames=4), time.monotonic() - began
        name = f"start with {LIBRARY_VIDEOS} videos, {(data / 'evidence.redb').stat().st_blocks // 2048} MiB"
        table.row(name, f"{seconds:.2f} s", "< 1", seconds < 1 and status["cache_status"] == "hit")
        table.times("the first search", server.milliseconds("search_library", [{"query": "number 77"}]))
        table.times("the first page of the list", server.milliseconds("workspace", [{"action": "list"}]))
        rest(table, "with them")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", required=True, help="the video-evidence executable")
    parser.add_argument("--videos", required=True, type=Path, help="where videos are made")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--only", choices=["soak", "long", "library"])
    parser.add_argument("--endings", nargs="+", default=["mkv", "mp4"], help="the formats of the long videos")
    args, table = parser.parse_args(), Table()
    for name in [args.only] if args.only else ["soak", "long", "library"]:
        with tempfile.TemporaryDirectory(dir=args.videos.resolve()) as folder:
            if name == "soak":
                soak(table, args.program, Path(folder), random.Random(args.seed))
            elif name == "long":
                long_video(table, args.program, Path(folder), args.endings)
            else:
                large_library(table, args.program, *made_library(args.program, args.videos))
    sys.exit(f"{table.missed} targets missed" if table.missed else 0)


if __name__ == "__main__":
    main()
