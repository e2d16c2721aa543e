"""Kills at random moments, and damaged videos. Both are seeded."""

import collections
import contextlib
import json
import os
import random
import re
import signal
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

from support import LONG, Box, children, eventually, ffmpeg, is_running

EXPECTED = re.compile(
    r"format|settings\.toml|evidence\.redb|log\.txt|\.last-\w+|server\.lock|secrets/panel\.json|library/upload-\d+\.mp4"
    r"|pins/\w{32}/(evidence\.bin|timeline\.txt|record\.json|sheet-1\.jpg)"
    r"|search/(meta\.json|\.managed\.json|\.tantivy-\w+\.lock|\w{32}\.(\d+\.)?\w+)"
)
X264 = "-c:v libx264 -preset ultrafast -pix_fmt yuv420p"
KINDS = {
    "mp4": f"{X264} -movflags +faststart",
    "mov": "-c:v mjpeg -c:a pcm_s16le",
    "mkv": "-c:v libx265 -preset ultrafast -x265-params log-level=none -c:a flac",
    "webm": "-c:v libvpx-vp9 -deadline realtime -c:a libopus",
    "ts": X264,
    "mpg": "-c:v mpeg2video -r 25",
    "avi": "-c:v mpeg4 -c:a mp3",
    "flv": f"{X264} -ar 22050",
    "mp3": "-vn",
    "ogg": "-vn",
}


def findings(record):
    return {name: value for name, value in record.items() if name not in ("video_id", "title", "link")}


def strays(data):
    return [path for path in data.rglob("*") if path.is_file() and not EXPECTED.fullmatch(str(path.relative_to(data)))]


def test_kills_at_random_moments_lose_nothing_and_leave_nothing(box, library, heavy):
    dice, work = random.Random(6), box.folder / "work"
    work.mkdir()
    ffmpeg(f"-i {library}/talk.mp4 -t 40 -c copy short.mp4", box.folder)
    video, unbroken = (
        (box.folder / "short.mp4").read_bytes(),
        Box(box.folder / "other", library).analyze(box.folder / "short.mp4"),
    )
    uploads, pins, took, kills = {}, [], {}, collections.Counter()

    def variant(name, padding):
        """The same video under another id."""
        (work / name).write_bytes(video + (padding + 8).to_bytes(4) + b"free" + dice.randbytes(padding))
        return work / name

    box.serve()
    for number, activity in enumerate(["analysis", "upload", "pin", "eviction", "backup"] * 1000):
        if kills.total() >= (200 if LONG else 10):
            break
        if activity == "eviction":
            box.run("restore", heavy)
            box.configure(evidence_quota="8 MB")
        arguments = {
            "analysis": lambda: ["analyze", "--json", variant("analysed.mp4", 16)],
            "upload": lambda: ["library", "add", variant(f"upload-{number}.mp4", 8 << 20)],  # noqa: B023
            "pin": lambda: ["pin", work / "analysed.mp4"],
            "eviction": lambda: ["cleanup"],
            "backup": lambda: ["backup", work / "backup.zip"],
        }[activity]()
        began, command, doomed = time.monotonic(), box.begin(*arguments), []
        # The first round of each is unbroken, and says how long it takes.
        if activity in took:
            time.sleep(dice.uniform(0, took[activity]))
            workers = children(box.server)
            victim = dice.choice(["daemon", "daemon and command"] + ["worker"] * 2 * (activity == "analysis" and bool(workers)))
            if command.poll() is None:
                kills[activity, victim] += 1
                doomed = [dice.choice(workers)] if victim == "worker" else [box.server.pid, *workers]
                for process in doomed[:1] + [command.pid] * (victim == "daemon and command"):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(process, signal.SIGKILL)
        output, errors = command.communicate(timeout=120)
        took.setdefault(activity, time.monotonic() - began)
        assert command.returncode in (0, -signal.SIGKILL), errors
        eventually(lambda: not any(map(is_running, doomed)))  # noqa: B023
        if box.server.poll() is not None:
            box.serve()

        is_acknowledged = command.returncode == 0
        if activity == "analysis":
            assert findings(json.loads(output) if is_acknowledged else box.analyze(arguments[-1])) == findings(unbroken)
        elif activity == "upload":
            copy = box.data / "library" / arguments[-1].name
            assert copy.exists() or not is_acknowledged
            uploads |= {copy: arguments[-1].read_bytes()} if copy.exists() else {}
        elif activity == "pin" and is_acknowledged:
            pins.append(box.analyze(arguments[-1])["video_id"])
        elif activity == "eviction":
            box.run("cleanup")
            box.configure(evidence_quota=None)
        elif activity == "backup" and (is_acknowledged or arguments[-1].exists()):
            assert zipfile.ZipFile(arguments[-1]).testzip() is None
            arguments[-1].unlink()

        disk = json.loads(box.run("disk-check", "--json"))
        pinned = {video for video, _ in disk["pinned_videos"]}
        assert set(pins) <= pinned == {folder.name for folder in box.data.glob("pins/*")}
        assert all(findings(json.loads(file.read_text())) == findings(unbroken) for file in box.data.glob("pins/*/record.json"))
        assert all(copy.read_bytes() == content for copy, content in uploads.items())
        assert all(re.fullmatch(r"(analysed|upload-\d+)\.mp4", file.name) for file in work.iterdir())
        # The server may be writing its index just now.
        eventually(lambda: not strays(box.data), 20)
        # So that a backup stays about as long as the one that was timed.
        if len(uploads) > 2:
            box.run("library", "remove", next(iter(uploads)))
            del uploads[next(iter(uploads))]
        if len(pinned) > 3:
            box.run("unpin", freed := min(pinned))
            pins = [pin for pin in pins if pin != freed]
    print(dict(kills))


def damage(whole, dice):
    bytes_ = bytearray(whole)
    for _ in range(dice.choice([1, 1, 3, 10, 100])):
        # Headers and indexes lie at the two ends.
        edge = dice.randrange(min(2000, len(bytes_)))
        at, length = dice.choice([edge, len(bytes_) - 1 - edge, dice.randrange(len(bytes_))]), dice.choice([1, 2, 4, 4, 64, 4096])
        other = dice.randrange(len(whole))
        fills = [
            dice.randbytes(length),
            bytes(length),
            b"\xff" * length,
            b"\x7f" + b"\xff" * (length - 1),
            whole[other:][:length],
        ]
        bytes_[at : at + length * (dice.random() < 0.9)] = dice.choice(fills)
    return bytes_[: dice.randrange(len(bytes_))] if dice.random() < 0.15 else bytes_


def test_damaged_videos_cause_no_hang_and_no_crash(box, library):
    folder = box.folder / "damaged"
    folder.mkdir()
    for ending, options in KINDS.items():
        ffmpeg(f"-i {library}/talk.mp4 -t 3 -s 160x90 -r 10 {options} whole.{ending}", box.folder)
    box.configure(library_folders=[str(folder)], worker_timeout_seconds=60)
    box.serve()

    def examine(number):
        name = f"{number}.{list(KINDS)[number % len(KINDS)]}"
        (folder / name).write_bytes(
            damage((box.folder / "whole").with_suffix((folder / name).suffix).read_bytes(), random.Random(number))
        )
        replies = [box.call("start_video_analysis", url=name, wait_seconds=40)]
        for _ in range(6):
            if replies[-1]["status"] in ("queued", "running"):
                replies = [box.call("start_video_analysis", url=name, wait_seconds=40)]
        if video := replies[0]["video_id"]:
            replies += [box.call("video", video_id=video, quantity=3), box.call("audio", video_id=video, view="wave")]
        assert all(reply["status"] in ("completed", "failed") and reply["error_code"] != "internal_error" for reply in replies), (
            name
        )
        return replies[0]["error_code"] or ("with warnings" if replies[0]["warnings"] else "analysed")

    with ThreadPoolExecutor(2) as pool:
        outcomes = collections.Counter(pool.map(examine, range(1000 if LONG else 30)))
    log = (box.data / "log.txt").read_text()
    print(dict(outcomes), "worker crashes:", log.count("A worker crashed"))
    assert box.server.poll() is None and "hung" not in log and len(outcomes) > 2
