#!/usr/bin/env python3
"""Hold each kind of video against its own floor, and its text against an exhaustive reading.

Costs are processor seconds. The floor is FFmpeg decoding every frame on one thread, and our analysis of the sound alone.
A line is lost if the analysis missed it, and a reading of whole frames from the time when it was shown finds it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from endurance import processor_seconds
from make_kinds import KINDS, SECONDS, made_kind
from make_videos import Span
from score import bare, overlap
from tools import Table, ffmpeg

MOST_COST, MOST_LOST = 2.5, 0.05


def analyse(program: str, video: Path, *options: str) -> tuple[float, list[Span]]:
    with tempfile.TemporaryDirectory() as data:
        began, command = processor_seconds(), [program, "analyze", str(video), "--json", *options]
        record = json.loads(subprocess.check_output(command, env=os.environ | {"VIDEO_EVIDENCE_DATA": data}))
        return processor_seconds() - began, record["screen_text"]


def is_read_exhaustively(program: str, video: Path, line: Span, folder: Path) -> bool:
    """`quick` reads all of each frame that it takes, with no cheap test before the models."""
    cut = ["-ss", line["start"], "-t", min(4, line["end"] - line["start"]) + 0.05, "-i", video, "-an", "-r", 5]
    ffmpeg(*cut, "-qp", 0, "-preset", "ultrafast", folder / "cut.mp4")
    return any(bare(line["text"]) in bare(read["text"]) for read in analyse(program, folder / "cut.mp4", "--depth", "quick")[1])


def cost(program: str, video: Path, folder: Path) -> tuple[float, float, list[Span]]:
    ffmpeg("-i", video, "-vn", "-c", "copy", folder / "sound.m4a")
    began = processor_seconds()
    ffmpeg("-threads", 1, "-i", video, "-an", "-f", "null", "-")
    floor = processor_seconds() - began + analyse(program, folder / "sound.m4a")[0]
    return floor, *analyse(program, video)


def judge(table: Table, program: str, video: Path, loops: int, folder: Path) -> None:
    def row(video: Path, seconds: int) -> list[Span]:
        floor, ours, read = cost(program, video, folder)
        figure = f"{ours / floor:.2f}x ({ours:.1f} s, floor {floor:.1f})"
        table.row(f"{name}: cost of {seconds} s", figure, f"<= {MOST_COST}", ours <= floor * MOST_COST)
        return read

    name, shown = video.stem, json.loads(video.with_suffix(".truth.json").read_bytes())["screen_text"]
    read = row(video, SECONDS)
    missed = [line for line in shown if not any(bare(line["text"]) in bare(s["text"]) and overlap(s, line, 1) for s in read)]
    lost = [line["text"] for line in missed if is_read_exhaustively(program, video, line, folder)]
    readable = len(shown) - len(missed) + len(lost)
    table.row(f"{name}: lost", f"{len(lost)} of {readable}; {len(shown)} drawn", "<= 5%", len(lost) <= readable * MOST_LOST)
    volumes = [sum(len(bare(line["text"])) for line in lines) for lines in (read, shown)]
    table.row(f"{name}: characters", f"{volumes[0]} read, {volumes[1]} drawn")
    for text in lost:
        print(f"    lost: {text}")
    if loops > 1:
        ffmpeg("-stream_loop", loops - 1, "-i", video, "-c", "copy", folder / "long.mp4")
        row(folder / "long.mp4", SECONDS * loops)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", required=True)
    parser.add_argument("--videos", required=True, type=Path)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--loops", default=6, type=int, help="how many times as long the long form is")
    parser.add_argument("--only", default="", help="a part of a kind's name")
    args, table = parser.parse_args(), Table()
    for name in (name for name in KINDS if args.only in name):
        with tempfile.TemporaryDirectory() as folder:
            judge(table, args.program, made_kind(args.videos, name, args.seed), args.loops, Path(folder))
    sys.exit(f"{table.missed} targets missed" if table.missed else 0)


if __name__ == "__main__":
    main()
