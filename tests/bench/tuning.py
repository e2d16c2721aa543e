#!/usr/bin/env python3
"""Tune on one core and on two, and hold the result against a sweep of every setting on the benchmark's lecture."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import made_videos, measure

SLACK = 1.05
MAY_BE_SIGNED = os.uname().machine != "x86_64" or "vnni" in Path("/proc/cpuinfo").read_text()
FORMS = ["signed", "unsigned"] if MAY_BE_SIGNED else ["unsigned"]


def sweep(program: str, video: Path, cores: int, models: Path, tries: int) -> bool:
    def run(*arguments: str) -> None:
        subprocess.run([*pinned, *arguments], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    pinned = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores])), program]
    run("models", "fetch")
    began, file = time.monotonic(), models / "tuning.json"
    run("tune")
    tuned, seconds = json.loads(file.read_text()), {}
    print(f"\nOn {cores}: tuned in {time.monotonic() - began:.0f} s, expecting {tuned['speed']:.0f}x real time")
    for form, lanes, batch in itertools.product(FORMS, range(1, cores + 1), [16, 2, 1]):
        if json.loads(file.read_text())["form"] != form:
            file.write_text(json.dumps(tuned | {"form": form}))
            for verdict in models.glob("*-base/.self-check.json"):
                verdict.unlink()
            run("models", "fetch")
        file.write_text(json.dumps(tuned | {"form": form, "lanes": lanes, "batch": batch}))
        command, truth = [*pinned, "analyze", str(video), "--json"], video.with_suffix(".truth.json")
        seconds[form, lanes, batch] = min(measure(command, truth)["seconds"] for _ in range(tries))
        print(f"{form:>9} weights, {lanes} lanes, batches of {batch:>2}: {seconds[form, lanes, batch]:.2f} s", flush=True)
    ratio = seconds[tuned["form"], tuned["lanes"], tuned["batch"]] / min(seconds.values())
    print(f"The tuned setting ({tuned['form']}, {tuned['lanes']}, {tuned['batch']}) takes {ratio:.3f}x the best")
    file.unlink()
    for verdict in models.glob("*-base/.self-check.json"):
        verdict.unlink()
    return ratio <= SLACK


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", required=True)
    parser.add_argument("--videos", required=True, type=Path)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--minutes", default="2")
    parser.add_argument("--tries", default=2, type=int)
    args = parser.parse_args()
    video = made_videos(args.videos, args.seed, args.minutes) / "lecture-en.mp4"
    with tempfile.TemporaryDirectory(dir=args.videos) as models:
        usual = subprocess.check_output([args.program, "models"], text=True).splitlines()[0].removeprefix("In ").removesuffix(":")
        os.environ["VIDEO_EVIDENCE_MODELS"] = models
        for model in Path(usual).glob("[!.]*/"):
            subprocess.run(["cp", "--archive", "--dereference", model, models], check=True)
        are_met = [sweep(args.program, video, cores, Path(models), args.tries) for cores in (1, 2)]
        sys.exit(0 if all(are_met) else "A target was missed")


if __name__ == "__main__":
    main()
