#!/usr/bin/env python3
"""Run the baseline and video-evidence on the same videos, print their figures, and check ours against the targets.

Each run starts cold, with an empty data folder. Memory is the peak of the resident sizes of all of a run's
processes added together, sampled 20 times a second, so pages that they share count more than once.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
from score import score

HERE = Path(__file__).resolve().parent
Figures = dict[str, float]

VIDEOS = ["lecture-en", "subtitled-zh"]
TEXT_AT_LEAST = {"speech_in_place": 0.98, "text_recall": 0.98, "subtitle_recall": 0.98, "brief_recall": 0.95, "kind_right": 0.95}
TIME_ERRORS = {f"{kind}_time_error": 0.3 for kind in ("text", "subtitle", "brief")}
TEXT_AT_MOST = {"longest_speech_span": 15, "text_volume": 1.15} | TIME_ERRORS
SMALL_ENGINES_ERROR = {"lecture-en": 0.12, "subtitled-zh": 0.15}


@dataclass
class Run:
    """One way to run video-evidence, and its targets."""

    depth: str
    engine: str
    at_least: Figures
    at_most: Figures


def runs(name: str, baseline: Figures) -> dict[str, Run]:
    small_engine = "moonshine-base" if name.endswith("en") else "whisper-base"
    small = {"megabytes": 450, "speech_error": SMALL_ENGINES_ERROR[name]}
    large = {"megabytes": 900, "speech_error": baseline["speech_error"] + 0.01}
    return {
        "standard": Run("standard", small_engine, TEXT_AT_LEAST | {"speed_up": 10}, TEXT_AT_MOST | small),
        "quick": Run("quick", small_engine, {"speed_up": 14}, {}),
        "whisper-small": Run("standard", "whisper-small", TEXT_AT_LEAST | {"speed_up": 4.5}, TEXT_AT_MOST | large),
    }


def resident_bytes(root: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
    return total


def measure(command: list[str], truth: Path | None, engine: str = "auto") -> Figures:
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryFile() as output:
        began, peak = time.monotonic(), 0
        settings = {"VIDEO_EVIDENCE_DATA": data, "VIDEO_EVIDENCE_SPEECH_ENGINE": engine, "WATCHSKILL_DATA_DIR": data}
        process = psutil.Popen(command, stdout=output, env=os.environ | settings)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            time.sleep(0.05)
        seconds = time.monotonic() - began
        if process.returncode != 0:
            sys.exit(f"{command} failed")
        output.seek(0)
        scores = score(json.loads(truth.read_bytes()), json.load(output)) if truth else {}
    return {"seconds": round(seconds, 2), "megabytes": round(peak / 1e6), **scores}


def report(name: str, baseline: Figures, ours: Figures, run: Run) -> int:
    """Prints one run's table, and returns how many targets were missed."""
    at_least, at_most, missed = run.at_least, run.at_most, 0
    print(f"\n{name:<30}{'baseline':>10}{'ours':>10}  target")
    for figure, value in ours.items():
        target = f">= {at_least[figure]}" if figure in at_least else f"<= {at_most[figure]:g}" if figure in at_most else ""
        is_met = at_least.get(figure, value) <= value <= at_most.get(figure, value)
        missed += not is_met
        print(f"{figure:<30}{baseline.get(figure, ''):>10}{value:>10}  {target}{'' if is_met else '  MISSED'}", flush=True)
    return missed


def made_videos(videos: Path, seed: str, minutes: str) -> Path:
    folder = videos / f"seed-{seed}-minutes-{minutes}"
    if not all((folder / f"{name}.truth.json").exists() for name in VIDEOS):
        subprocess.run([sys.executable, HERE / "make_videos.py", folder, "--seed", seed, "--minutes", minutes], check=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", required=True, help="the video-evidence executable")
    parser.add_argument("--whisper", required=True, help="the folder of the baseline's Whisper small")
    parser.add_argument("--peer", required=True, nargs=2, help="the watch-skill executable, and the folder of its Whisper base")
    parser.add_argument("--videos", required=True, type=Path, help="where made videos are kept")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--minutes", default="10")
    args = parser.parse_args()
    folder = made_videos(args.videos, args.seed, args.minutes)
    missed = 0
    for name in VIDEOS:
        video, truth = str(folder / f"{name}.mp4"), folder / f"{name}.truth.json"
        baseline = measure([sys.executable, str(HERE / "baseline.py"), "analysis", video, "--whisper", args.whisper], truth)
        peer = measure([args.peer[0], "watch", video, "--no-index", "--whisper-model", args.peer[1]], None)
        print(f"\n{name}, watch-skill: {peer['seconds']} s, {peer['megabytes']} MB")
        for title, run in runs(name, baseline).items():
            ours = measure([args.program, "analyze", video, "--json", "--depth", run.depth], truth, run.engine)
            ours = {"speed_up": round(baseline["seconds"] / ours["seconds"], 2), **ours}
            missed += report(f"{name}, {title}", baseline, ours, run)
    sys.exit(f"{missed} targets missed" if missed else 0)


if __name__ == "__main__":
    main()
