"""QEMU is killed, which loses all that the guest had not yet given to its disk."""

import contextlib
import http.client
import itertools
import random
import re
import subprocess
import threading
import time

import pytest
from machine import make_update
from support import LONG

CUTS = dict(zip(("first boot", "analysis", "upload", "update"), (7, 7, 8, 8) if LONG else (1, 1, 1, 4), strict=True))
# What the console has said, and the seconds after it: just installed, on trial, arriving, and just kept.
MOMENTS_OF_AN_UPDATE = [("is installed", 3), ("is new, and is testing itself", 10), ("", 10), ("passed its self-test", 0.2)]


@pytest.mark.only("n100")
def test_after_any_power_cut_the_box_starts_with_every_acknowledged_upload(machine, clip):
    chance, acknowledged = random.Random(8), {}
    moments = itertools.cycle(MOMENTS_OF_AN_UPDATE)

    def begin(work):
        def until_the_cut():
            with contextlib.suppress(OSError, http.client.HTTPException):
                work()

        threading.Thread(target=until_the_cut, daemon=True).start()

    def cut_within(seconds):
        time.sleep(chance.uniform(0, seconds))
        machine.cut_power()
        machine.start()

    def upload(megabytes):
        # A box of padding makes it another video.
        padding = chance.randbytes(chance.randrange(1, megabytes << 20))
        video = clip + (len(padding) + 8).to_bytes(4) + b"free" + padding
        if (answer := owner.put("/library/videos", video, name=f"{padding[:6].hex()}.mp4")).status == 200:
            acknowledged[answer.text] = video
        return answer.text

    def upload_for_ever():
        while True:
            upload(4)

    def cut_an_update(after, seconds):
        """Each must be newer than the one that runs."""
        running = re.findall(r"Video Evidence (\S+) is starting", machine.console())[-1]
        update = make_update(machine.board, f"8.{int(running[2:]) + 1 if running.startswith('8.') else 1}")
        begin(lambda: owner.put("/box/update", update))
        machine.says(after)
        cut_within(seconds)

    def analysis(name):
        return owner.post("/library", act="analyse", source=name).headers["Location"]

    for _ in range(CUTS["first boot"]):
        machine.cut_power()
        machine.flash()
        machine.start()
        machine.says("Making the data partition")
        cut_within(3)
        owner = machine.serves().claim()

    for during in ["upload"] * CUTS["upload"] + ["analysis"] * CUTS["analysis"] + ["update"] * CUTS["update"]:
        if during == "upload":
            begin(upload_for_ever)
            cut_within(8)
        elif during == "analysis":
            page = analysis(upload(1))
            cut_within(20)
        else:
            cut_an_update(*next(moments))
        machine.serves()
        machine.until(lambda: "testing itself" not in owner.get("/box").text)
        assert "was damaged" not in machine.console() and "cannot be used" not in machine.console()
        listing = "".join(owner.get(f"/library?show={kind}&page={n}").text for kind in ("files", "") for n in (1, 2, 3, 4))
        assert all(name.removesuffix(".mp4") in listing for name in acknowledged), during

    machine.until(lambda: "blue room" in owner.get(page).text)
    assert owner.post("/box", act="shut_down").status == 200 and machine.process.wait(120) == 0
    data = f"{machine.disk}?offset={1025 << 20}"
    subprocess.run(["e2fsck", "-fn", data], check=True)
    for name, video in acknowledged.items():
        assert subprocess.run(["debugfs", "-R", f"cat /video-evidence/library/{name}", data], capture_output=True).stdout == video
    print(len(acknowledged), "uploads;", re.findall(r"Version \S+ (is installed|was not kept|passed)", machine.console()))
