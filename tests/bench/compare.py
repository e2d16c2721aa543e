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
from pathlib import Path

import psutil
from score import score

HERE = Path(__file__).resolve().parent
AT_LEAST = {"speed_up": 5, "speech_in_place": 0.98, "text_recall": 0.95, "subtitle_recall": 0.95, "brief_recall": 0.9}
AT_MOST = {"megabytes": 600, "longest_speech_span": 15, "text_volume": 1.3}
AT_MOST |= {f"{kind}_time_error": 0.5 for kind in ("text", "subtitle", "brief")}
SPEECH_ERROR = {"lecture-en": 0.135, "subtitled-zh": 0.18}

Figures = dict[str, float]


def resident_bytes(root: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
    return total


def measure(command: list[str], truth: Path) -> Figures:
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryFile() as output:
        began, peak = time.monotonic(), 0
        process = psutil.Popen(command, stdout=output, env={**os.environ, "VIDEO_EVIDENCE_DATA": data})
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            time.sleep(0.05)
        seconds = time.monotonic() - began
        if process.returncode != 0:
            sys.exit(f"{command} failed")
        output.seek(0)
        scores = score(json.loads(truth.read_bytes()), json.load(output))
    return {"seconds": round(seconds, 1), "megabytes": round(peak / 1e6), **scores}


def report(name: str, baseline: Figures, ours: Figures) -> int:
    """Prints one video's table, and returns how many targets were missed."""
    at_most, missed = {**AT_MOST, "speech_error": SPEECH_ERROR[name]}, 0
    print(f"\n{name:<22}{'baseline':>10}{'ours':>10}  target")
    for figure, value in ours.items():
        target = f">= {AT_LEAST[figure]}" if figure in AT_LEAST else f"<= {at_most[figure]}" if figure in at_most else ""
        is_met = AT_LEAST.get(figure, value) <= value <= at_most.get(figure, value)
        missed += not is_met
        print(f"{figure:<22}{baseline.get(figure, ''):>10}{value:>10}  {target}{'' if is_met else '  MISSED'}", flush=True)
    return missed


def made_videos(videos: Path, seed: str, minutes: str) -> Path:
    folder = videos / f"seed-{seed}-minutes-{minutes}"
    if not all((folder / f"{name}.truth.json").exists() for name in SPEECH_ERROR):
        subprocess.run([sys.executable, HERE / "make_videos.py", folder, "--seed", seed, "--minutes", minutes], check=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--program", required=True, help="the video-evidence executable")
    parser.add_argument("--whisper", required=True, help="the folder of the baseline's Whisper small")
    parser.add_argument("--videos", required=True, type=Path, help="where made videos are kept")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--minutes", default="10")
    args = parser.parse_args()
    folder = made_videos(args.videos, args.seed, args.minutes)
    missed = 0
    for name in SPEECH_ERROR:
        video, truth = str(folder / f"{name}.mp4"), folder / f"{name}.truth.json"
        baseline = measure([sys.executable, str(HERE / "baseline.py"), "analysis", video, "--whisper", args.whisper], truth)
        ours = measure([args.program, "analyze", video, "--json"], truth)
        missed += report(name, baseline, {"speed_up": round(baseline["seconds"] / ours["seconds"], 2), **ours})
    sys.exit(f"{missed} targets missed" if missed else 0)


if __name__ == "__main__":
    main()
