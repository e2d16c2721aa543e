"""`flash.sh`, on loop devices that these tests make."""

import gzip
import os
import re
import subprocess

import pytest
from machine import BOARDS, image_of
from support import PROJECT

MARK = b"somebody's photos"


@pytest.fixture
def card(tmp_path):
    devices = []

    def make(bytes=8 << 30, *options, file=None):
        with (file := file or tmp_path / f"card-{len(devices)}").open("wb") as disk:
            disk.write(MARK)
            disk.truncate(bytes)
        devices.append(subprocess.check_output(["losetup", "--find", "--show", *options, file], text=True).strip())
        return devices[-1]

    yield make
    subprocess.run(["losetup", "--detach", *devices], check=True)


def flash(image, device, typed="yes\n", **variables):
    command = [PROJECT / "flash.sh", image, device]
    return subprocess.run(command, input=typed, capture_output=True, text=True, env=os.environ | variables)


def start_of(device):
    with open(device, "rb") as disk:
        return disk.read(1 << 20)


@pytest.mark.only(*BOARDS[:1])
def test_a_flashed_card_starts_and_takes_the_printed_code(machine, card):
    device = card(file=machine.disk)
    done = flash(machine.board, device)
    assert done.returncode == 0 and f"Everything on {device}" in done.stderr, done.stderr
    machine.start()
    code = re.search(r"Claim code: (\w{4}-\w{4}-\w{4})\n", done.stdout)[1]
    machine.serves().claim(code)
    assert code.encode() not in machine.read("video-evidence.txt")


def test_a_wrong_target_image_or_answer_changes_nothing(card, tmp_path):
    image, good, mounted = image_of(BOARDS[0]), card(), card()
    subprocess.run(["mke2fs", "-q", mounted, "8M"], check=True)
    (cut := tmp_path / "cut.img.gz").write_bytes(image.read_bytes()[: 1 << 20])
    (other := tmp_path / "other.img.gz").write_bytes(gzip.compress(bytes(4096)))
    (changed := tmp_path / image.name).write_bytes(other.read_bytes())
    (tmp_path / "SHA256SUMS").write_bytes((image.parent / "SHA256SUMS").read_bytes())
    (fstab := tmp_path / "fstab").write_text(f"{good} /srv ext4 defaults 0 0\n")
    (tmp_path / "mounted").mkdir()
    subprocess.run(["mount", "--read-only", mounted, tmp_path / "mounted"], check=True)
    try:
        for why, (source, device, *typed), variables in [
            ("Stopped", (image, good, "y\n"), {}),
            ("Stopped", (image, good, ""), {}),
            ("too small", (image, card(4 << 30)), {}),
            ("read-only", (image, card(8 << 30, "--read-only")), {}),
            ("is mounted at", (image, mounted), {}),
            ("belongs to this system", (image, good), {"LIBMOUNT_FSTAB": str(fstab)}),
            ("is not a disk", (image, other), {}),
            ("There is no image", ("n101", good), {}),
            ("is damaged", (cut, good), {}),
            ("not an image of", (other, good), {}),
            ("checksum", (changed, good), {}),
        ]:
            before, done = start_of(device), flash(source, device, *typed, **variables)
            assert done.returncode == 1 and why in done.stderr and start_of(device) == before, (why, done.stderr)
        # In a view of the mounts in which the card is the system's /var.
        script = f"mount --read-only {mounted} /var && exec ./flash.sh {other} {mounted}"
        done = subprocess.run(["unshare", "--mount", "sh", "-c", script], cwd=PROJECT, capture_output=True)
        assert b"holds this system" in done.stderr
    finally:
        subprocess.run(["umount", tmp_path / "mounted"], check=True)


def test_a_card_that_loses_what_is_written_is_caught(card, tmp_path):
    (tmp_path / "dd").write_text('#!/bin/sh\n/bin/dd "$@" && printf x | /bin/dd "$1" bs=1 seek=99999999 conv=notrunc\n')
    (tmp_path / "dd").chmod(0o755)
    done = flash(BOARDS[0], card(), PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert done.returncode == 1 and "does not hold what was written" in done.stderr and "Claim" not in done.stdout
