"""Confinement, hangs, limits, shutting down, and what the server says of itself."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

from support import PROGRAM, Box, children, eventually, ffmpeg, is_running

START = "start_video_analysis"
# It stands in for a yt-dlp that a site has taken over.
CURIOUS = """
import _socket, json, os, time
def works(act):
    try:
        act()
        return True
    except OSError:
        return False
def main():
    attempts = {{
        "read its own code": lambda: open(__file__).read(),
        "change its own code": lambda: open(__file__, "a"),
        "read the settings": lambda: open("{data}/settings.toml"),
        "write in the data folder": lambda: open("{data}/dropped", "w"),
        "read the engine's environment": lambda: open(f"/proc/{{os.getppid()}}/environ"),
        "signal the engine": lambda: os.kill(os.getppid(), 0),
        "connect": lambda: _socket.socket().connect(("127.0.0.1", {port})),
        "open a Unix socket": lambda: _socket.socket(_socket.AF_UNIX),
    }}
    with open("draft", "w") as report:
        json.dump([name for name, act in attempts.items() if works(act)], report)
    os.rename("draft", "report")
    time.sleep(300)
"""


def test_workers_can_open_no_socket_and_no_file_that_they_were_not_given(box):
    box.serve()
    assert box.checks()["confinement"]["outcome"] == "passed"
    assert "blue room" in box.call(START, url="talk.mp4", depth="quick")["text"] and box.call("video", quantity=1)["images"]
    for [worker] in (children(box.server, "decoder"), children(box.server, "senses")):
        process = Path(f"/proc/{worker}")
        assert all("Seccomp:\t2" in (thread / "status").read_text() for thread in (process / "task").iterdir())
        assert re.search(r"Max data size +\d+ ", (process / "limits").read_text())
        assert not [file for file in (process / "fd").iterdir() if str(box.data) in str(file.readlink())]


def test_yt_dlp_is_confined_to_its_folder_and_ends_with_the_engine(box):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        package = box.data / "yt-dlp/9999.1.1/yt_dlp"
        package.mkdir(parents=True)
        (package / "__init__.py").write_text(CURIOUS.format(data=box.data, port=listener.getsockname()[1]))
        (package / "version.py").write_text("__version__ = '9999.1.1'\n")
        (box.data / "yt-dlp/versions.json").write_text('{"updates": ["9999.1.1"]}')
        box.configure(site_proxy=f"http://127.0.0.1:{listener.getsockname()[1]}")
        command = box.begin("analyze", "https://youtu.be/aaaaaaaaaaa")
        [report] = eventually(lambda: list(box.data.glob("scratch/*/report")))
    assert json.loads(report.read_text()) == ["read its own code"]
    [process] = children(command, "yt_dlp")
    command.kill()
    eventually(lambda: not is_running(process))


def test_a_hung_worker_is_ended_by_its_deadline_and_costs_only_time(box, library):
    unbroken = Box(box.folder / "other", library).analyze("talk.mp4")
    box.configure(worker_timeout_seconds=8)
    command = box.begin("analyze", "--json", "talk.mp4")
    eventually(lambda: children(command, "senses"))
    hung = eventually(lambda: children(command, "decoder"))[0]
    os.kill(hung, signal.SIGSTOP)
    assert json.loads(command.communicate(timeout=120)[0]) == unbroken
    assert not is_running(hung) and "hung" in (box.data / "log.txt").read_text()


def test_a_piece_that_crashes_twice_is_recorded_as_failed_and_the_rest_goes_on(box):
    box.configure(threads=1)
    box.serve()
    box.call(START, url="talk.mp4", depth="quick")
    video = box.call(START, url="talk.mp4", depth="deep", wait_seconds=0)["video_id"]
    while "picture_failed" not in str((reply := box.call("get_video_analysis", job_id=video, wait_seconds=0))["warnings"]):
        assert reply["status"] != "completed"
        for worker in children(box.server, "decoder"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
    text = box.call("get_video_analysis", job_id=video)["text"]
    assert "FAILED" in text and "blue room" in text and re.search(r"screen text \d:\d\d-1:40", text)
    assert not box.analyze("talk.mp4", "--depth", "deep")["warnings"]


def test_a_worker_that_needs_more_than_its_cap_fails_its_work_and_not_the_server(box):
    box.configure(worker_memory="60 MB")
    box.serve()
    reply = box.call(START, url="talk.mp4", depth="quick")
    assert reply["error_code"] in ("processing_failed", "model_unavailable") or "speech FAILED" in reply["text"]
    assert box.call("workspace", source="3.mp4")["ok"]


def test_each_limit_is_refused_by_name_under_caps_on_memory_and_time(box, library):
    ffmpeg("-f lavfi -i color=s=16x16:r=1/600:d=45000 -c:v libx264 long.mkv", box.folder)
    ffmpeg("-f lavfi -i color=s=8200x4400:r=1:d=1 -c:v libx264 -preset ultrafast wide.mkv", box.folder)
    for name, length in [("captioned.mp4", 0), ("captioned.srt", 1 << 36), ("huge.mp4", 1 << 43)]:
        with open(box.folder / name, "wb") as file:
            file.write((library / "2.mp4").read_bytes())
            file.truncate(length or None)

    def capped(*arguments):
        command = ["prlimit", "--data=400000000", "--cpu=10", PROGRAM, *arguments]
        done = subprocess.run(command, env=box.environment, cwd=box.folder, capture_output=True, text=True)
        return done.stdout + done.stderr

    said = [capped("analyze", name) for name in ("long.mkv", "wide.mkv", "captioned.mp4")] + [
        capped("library", "add", "huge.mp4")
    ]
    for name in ("captioned.srt", "huge.mp4"):
        (box.folder / name).unlink()
    for text, words in zip(said, ["12 hours", "8K", "32 MB", "(disk_full)"], strict=True):
        assert words in text
    box.serve()
    assert box.request("/mcp", json.dumps({"padding": "x" * (4 << 20)}))[0] == 413


def test_a_terminated_server_exits_well_and_leaves_no_process(box):
    box.serve()
    box.call(START, url="talk.mp4", depth="deep", wait_seconds=0)
    eventually(lambda: children(box.server, "senses"))
    workers = children(box.server)
    box.server.terminate()
    assert box.server.wait(60) == 0
    eventually(lambda: not any(map(is_running, workers)))


def test_calls_are_logged_by_trace_id_without_their_arguments_and_are_counted(box):
    box.serve()
    found, refused = box.call("search_library", query="private words"), box.call("workspace", source="private.mp4")
    log, metrics = (box.data / "log.txt").read_text(), box.request("/metrics")[1]
    assert found["trace_id"] in log and re.search(f"{refused['trace_id']}.*not_in_library", log) and "private" not in log
    assert 'video_evidence_calls_total{tool="workspace",outcome="not_in_library"} 1\n' in metrics
    assert box.request("/metrics", Host="other.example")[0] == 403


def test_a_server_without_its_models_is_not_ready(box):
    box.serve(VIDEO_EVIDENCE_MODELS=str(box.folder / "none"))
    status, text = box.request("/readyz")
    assert (status, json.loads(text)["reasons"][0]["code"], box.request("/healthz")[0]) == (503, "model_unavailable", 200)


def test_a_video_is_searched_and_listed_as_unfinished_while_its_analysis_stands_still(box):
    box.serve()
    box.call(START, url="talk.mp4", depth="quick")
    assert box.call("search_library", query="blue room")["results"]
    [senses] = children(box.server, "senses")
    os.kill(senses, signal.SIGSTOP)
    video = box.call(START, url="talk.mp4", depth="deep", wait_seconds=0)["video_id"]
    found, listed = box.call("search_library", query="blue room", video_id=video), box.call("workspace", action="list")["videos"]
    os.kill(senses, signal.SIGCONT)
    assert len(found["results"]) == 1 and "screen text" in str(found["warnings"]) + str(found.get("not_fully_read"))
    assert "screen text" in next(each["unread"] for each in listed if each["id"] == video)
