"""Quotas, pins, deleting, backups, newer formats, a damaged database and a full disk."""

import json
import os
import random
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import Box, contents, eventually

START = "start_video_analysis"


def without_workers(box, *arguments):
    """A decoder could not even start in so little memory, so what this prints was stored."""
    box.configure(worker_memory="8 MB")
    try:
        return box.run(*arguments)
    finally:
        box.configure(worker_memory=None)


@pytest.fixture
def owner(box, library):
    """With a copy and its captions in the library, which is pinned."""
    shutil.copy(library / "talk.mp4", box.folder / "mine.mp4")
    (box.folder / "mine.en.srt").write_text("1\n00:00:00,000 --> 00:00:04,000\nThe meeting starts at nine on Tuesday.\n")
    box.run("library", "add", box.folder / "mine.mp4")
    box.record = box.analyze("mine.mp4")
    box.run("pin", "mine.mp4")
    box.pin = box.data / "pins" / box.record["video_id"]
    return box


def test_cleaning_keeps_to_the_quota_and_touches_nothing_of_the_owners(owner, library, heavy):
    box = owner
    box.run("token", "add", "phone")
    box.run("restore", heavy)
    box.configure(evidence_quota="8 MB", retention_days=0.000001)
    owned = [library, *(box.data / name for name in ("library", "pins", "secrets"))]
    before, used = [contents(folder) for folder in owned], json.loads(box.run("disk-check", "--json"))["evidence"]
    plan = box.run("cleanup", "--dry-run")
    assert used > 8e6 and "noise-" in plan and plan == box.run("cleanup", "--dry-run")
    assert box.run("cleanup") == plan.replace("Would remove", "Removed")
    disk = json.loads(box.run("disk-check", "--json"))
    assert disk["evidence"] <= 8e6 and [title for _, title in disk["pinned_videos"]] == [box.record["title"]]
    assert [contents(folder) for folder in owned] == before and "evidence: 0 " in box.run("cleanup")
    assert json.loads(without_workers(box, "analyze", "--json", "mine.mp4")) == box.record
    box.serve()
    assert 1 < len(box.videos()) < 17


def test_a_server_follows_a_lowered_quota_and_a_quota_without_its_unit_is_refused(box, heavy):
    box.run("restore", heavy)
    box.serve()
    box.configure(evidence_quota=10)
    assert "with its unit" in box.run("cleanup", status=1)
    box.configure(evidence_quota="8MB")
    eventually(lambda: "cleaned videos=" in (box.data / "log.txt").read_text() if (box.data / "log.txt").exists() else False)
    assert 0 < len(box.videos()) < 16


def test_deleting_takes_the_librarys_copy_but_no_pin_and_nothing_in_an_added_folder(owner, library):
    box, before = owner, contents(library)
    assert "unpin it first" in box.run("library", "remove", "mine.mp4", status=1)
    box.run("unpin", "mine.mp4")
    box.analyze("3.mp4")
    assert "copy" in box.run("library", "remove", "mine.mp4") and "copy" not in box.run("library", "remove", "3.mp4")
    assert contents(library) == before and not contents(box.data / "library") and not contents(box.data / "pins")
    assert (box.folder / "mine.mp4").exists() and not json.loads(box.run("search", "--json", "meeting"))["results"]


def test_deleting_a_video_ends_its_job(box):
    box.serve()
    video = box.call(START, url="talk.mp4", depth="deep", wait_seconds=0)["video_id"]
    box.run("library", "remove", video)
    assert box.call("get_video_analysis", job_id=video)["error_code"] == "not_found"
    assert "video_evidence_jobs 0" in box.request("/metrics")[1] and box.videos() == []


def test_a_backup_made_while_running_restores_elsewhere_and_overwrites_nothing_unasked(owner, library):
    box, backup = owner, owner.folder / "backup.zip"
    token = box.run("token", "add", "phone").split()[-1]
    box.serve()
    box.call(START, url="talk.mp4", depth="deep", wait_seconds=0)
    box.run("backup", backup)
    assert "--force" in box.run("backup", backup, status=1)
    box.run("backup", backup, "--force")
    assert not any("secret" in name for name in zipfile.ZipFile(backup).namelist()) and token.encode() not in backup.read_bytes()

    other = Box(box.folder / "other", library)
    other.configure(threads=1)
    (other.data / "library").mkdir()
    (other.data / "library/mine.mp4.en.srt").write_text("My own.")
    kept = other.run("restore", backup)
    assert "settings.toml" in kept and "mine.mp4.en.srt" in kept
    assert (other.data / "library/mine.mp4.en.srt").read_text() == "My own."
    other.run("restore", backup, "--overwrite")
    assert contents(other.data / "library") == contents(box.data / "library")
    assert (other.data / "settings.toml").read_text() == (box.data / "settings.toml").read_text()
    assert "unpin it first" in other.run("library", "remove", "mine.mp4", status=1)
    restored = json.loads(without_workers(other, "analyze", "--json", "mine.mp4"))
    assert restored | {"link": ""} == box.record | {"link": ""}


def test_a_backup_keeps_a_proxy_but_not_its_password(box):
    box.configure(site_proxy="http://me:hunter2@127.0.0.1:9")
    box.run("backup", box.folder / "backup.zip")
    assert 'site_proxy = "http://127.0.0.1:9"' in zipfile.ZipFile(box.folder / "backup.zip").read("settings.toml").decode()


def test_what_is_not_a_whole_backup_restores_nothing(owner, library):
    backup, other = owner.folder / "backup.zip", Box(owner.folder / "other", library)
    owner.run("backup", backup)
    whole = backup.read_bytes()
    with zipfile.ZipFile(backup, "a") as archive:
        archive.writestr("library/../../escaped", "text")
    for bad in [backup.read_bytes(), whole[: len(whole) // 2], whole[:9000] + b"damage" + whole[9006:], b""]:
        backup.write_bytes(bad)
        assert "not a whole backup" in other.run("restore", backup, status=1)
    assert not [path for path in contents(other.folder) if {"library", "pins", "escaped", "scratch"} & set(path.parts)]


def test_data_from_a_newer_version_is_refused_untouched(owner):
    with zipfile.ZipFile(owner.folder / "newer.zip", "w") as archive:
        archive.writestr("video-evidence.json", '{"format": 2}')
    assert "(newer_format)" in owner.run("restore", owner.folder / "newer.zip", status=1)
    assert (owner.data / "format").read_text() == "1\n"
    (owner.data / "format").write_text("2\n")
    owner.configure(a_newer_setting=1)
    before = contents(owner.data)
    for command in (["serve"], ["cleanup"], ["analyze", "mine.mp4"], ["token", "add", "phone"], ["disk-check"]):
        assert "(newer_format)" in owner.run(*command, status=1)
    assert contents(owner.data) == before


def test_a_damaged_database_is_set_aside_and_the_pins_and_files_stay_whole(owner):
    database, aside, dice = owner.data / "evidence.redb", owner.data / "evidence.damaged.redb", random.Random(6)
    whole, before = database.read_bytes(), [contents(owner.data / name) for name in ("library", "pins")]
    scattered = bytes(byte if dice.random() > 0.002 else byte ^ 0xFF for byte in whole[4096:])
    for damaged in [dice.randbytes(len(whole)), whole[:6000], whole[:4096] + scattered, whole[:4096] + bytes(len(scattered))]:
        aside.unlink(missing_ok=True)
        database.write_bytes(damaged)
        assert json.loads(without_workers(owner, "analyze", "--json", owner.record["video_id"])) == owner.record
        assert aside.exists() and [contents(owner.data / name) for name in ("library", "pins")] == before
    assert "set aside" in (owner.data / "log.txt").read_text() and "whole" in owner.run("disk-check")
    assert "blue room" in (owner.pin / "timeline.txt").read_text() or "Tuesday" in (owner.pin / "timeline.txt").read_text()


def test_on_a_full_disk_jobs_fail_clearly_reads_go_on_and_work_resumes_by_itself(request, tmp_path):
    if "HAS_OWN_MOUNTS" not in os.environ:
        unshare = ["unshare", "--map-root-user", "--mount"]
        if subprocess.run([*unshare, "true"]).returncode != 0:
            pytest.skip("mounting a small file system needs user namespaces")
        again = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"{__file__}::{request.node.name}"]
        subprocess.run([*unshare, *again, "--basetemp", tmp_path / "inner"], env=os.environ | {"HAS_OWN_MOUNTS": "1"}, check=True)
        return
    (tmp_path / "data").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "small", tmp_path / "data"], check=True)
    box, library = request.getfixturevalue("box"), request.getfixturevalue("library")
    unbroken = Box(tmp_path / "roomy", library).analyze("talk.mp4", "--depth", "deep")
    box.serve()
    stored = box.call(START, url="talk.mp4", depth="quick")
    video = stored["video_id"]
    assert box.call("search_library", query="blue room")["results"] and box.request("/readyz")[0] == 200

    eventually(lambda: 0.1 < box.call(START, url="talk.mp4", depth="deep", wait_seconds=0)["progress"])
    subprocess.run(["dd", "if=/dev/zero", f"of={box.data}/filler", "bs=4k"], capture_output=True)
    for _before_and_after_a_restart in range(2):
        assert box.call("get_video_analysis", job_id=video)["error_code"] == "disk_full"
        assert box.call(START, url="5.mp4")["error_code"] == "disk_full"
        assert "(disk_full)" in box.run("library", "add", library / "noise.mp4", status=1)
        status, text = box.request("/readyz")
        assert status == 503 and "disk_full" in text
        assert box.call("video", video_id=video, quantity=1)["images"]
        assert box.call("search_library", query="blue room")["results"]
        assert "blue room" in str(box.call("subtitles", video_id=video, mode="stt", time=0, seconds=20)["segments"])
        box.stop()
        box.serve()

    (box.data / "filler").unlink()
    log = box.data / "log.txt"
    eventually(lambda: log.read_text().count(f"job video={video} outcome=done") == 2)
    assert box.request("/readyz")[0] == 200 and box.analyze("talk.mp4", "--depth", "deep") == unbroken
    assert not (box.data / "evidence.damaged.redb").exists()
