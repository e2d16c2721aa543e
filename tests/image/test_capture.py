"""Recording, from the kernel's own virtual camera and sound card, which only this test's system has."""

import json
import re
import subprocess
import sys

import pytest
from machine import IMAGES, make_update
from support import PROJECT

sys.path.append(str(PROJECT / "buildroot"))
from assemble import Packages  # noqa: E402

VERSION = "7.1"


def add_virtual_devices(root):
    packages = Packages(IMAGES / "work/n100/packages", "x86_64")
    packages.add_modules(["vivid", "snd-dummy"], root, root.parent / "unused")
    (root / "etc/modprobe.d").mkdir()
    (root / "etc/modprobe.d/test.conf").write_text("softdep virtio_net pre: vivid snd-dummy\noptions vivid node_types=0x1\n")


def streams(owner, name, folder):
    page = owner.post("/library", act="analyse", source=name, depth="quick").headers["Location"]
    (folder / "recording.mp4").write_bytes(owner.get(f"{page}/file").body)
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_streams", "-count_frames", folder / "recording.mp4"]
    return page, json.loads(subprocess.check_output(command))["streams"]


@pytest.mark.only("n100")
def test_the_owner_records_a_camera_with_its_sound_for_a_set_time(machine, tmp_path):
    [system] = subprocess.check_output(["mdir", "-b", "-i", f"{machine.disk}@@1M", "::EFI/Linux"], text=True).split()
    machine.write(system.removeprefix("::"), make_update("n100", VERSION, add_virtual_devices).split(b"\n", 2)[2])
    machine.start()
    owner = machine.serves().claim()
    camera = re.search(r'<option value="(/dev/video\d+)">vivid · sound from Dummy', owner.get("/library").text)[1]
    record = lambda minutes, camera=camera: owner.post("/library", act="record", camera=camera, minutes=minutes)  # noqa: E731
    kept = lambda: re.search(r"In the library: (Recording [^<]+)", owner.get("/library").text)  # noqa: E731
    assert "not plugged in" in record(1, "/dev/null").text and "The disk is too full" in record(700).text

    assert record(0.2).status == 303
    name = machine.until(kept)[1]
    assert 'class="problem"' not in owner.get("/library").text
    page, (picture, sound) = streams(owner, name, tmp_path)
    assert (picture["codec_name"], picture["height"], sound["codec_name"]) == ("h264", 1080, "aac")
    assert int(picture["nb_read_frames"]) >= 3 and 9 < float(picture["duration"]) < 17 and 9 < float(sound["duration"]) < 17
    # vivid writes its settings over its colour bars.
    machine.until(lambda: "brightness" in owner.get(page).text)

    assert record(10).status == 303 and "A recording is under way" in record(1).text
    machine.until(lambda: re.search(r" · 9:4\d", owner.get("/library").text))
    owner.post("/library", act="stop_recording")
    assert machine.until(kept)[1] != name and float(streams(owner, kept()[1], tmp_path)[1][0]["duration"]) < 60
