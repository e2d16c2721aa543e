"""From a flashed card to an answer through the tunnel."""

import hashlib
import io
import json
import os
import re
import ssl
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
from control_plane import KEY, TUNNEL, ControlPlane
from machine import BOARDS, IMAGES, image_of, update_of
from network import LEASED, PLANE, ROUTER
from support import make_certificate, tool


def with_settings(owner, text):
    """As an owner would bring settings that the panel has no field for: in a backup."""
    backup = io.BytesIO(owner.post("/maintenance/backup").body)
    with zipfile.ZipFile(backup) as old, zipfile.ZipFile(changed := io.BytesIO(), "w") as new:
        for name in old.namelist():
            name == "settings.toml" or new.writestr(name, old.read(name))
        new.writestr("settings.toml", text)
    assert "Restored" in (said := owner.put("/maintenance/backup", changed.getvalue(), overwrite="true").text), said


def test_a_new_box_is_claimed_and_answers_through_the_tunnel(machine, clip, tmp_path):
    authority, certificate = make_certificate(tmp_path, "plane", PLANE)
    plane = ControlPlane(certificate, address=ROUTER, name=PLANE)
    machine.flash(wishes=None)
    machine.write("ca.pem", authority.read_bytes())
    machine.start()
    code = machine.says(r"Claim code: (\S+)\s")[1]
    owner = machine.serves()
    shown = "".join(machine.says(r"\] ((?:[0-9A-F]{2}:?){16})\s")[1] for _ in range(2))
    served = ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate((LEASED, 443)))
    assert shown == hashlib.sha256(served).digest().hex(":").upper()
    assert ("U-Boot" in machine.console()) == machine.board.startswith("rpi")

    owner.claim(code)
    with_settings(owner, f'tunnel_base_url = "{plane.url}"\ntunnel_ca = "/boot/ca.pem"\n')
    assert owner.post("/connect", act="tunnel", tunnel_id=TUNNEL, key=KEY).status == 200
    machine.until(lambda: plane.polls)
    assert owner.put("/library/videos", clip, name="clip.mp4").text == "clip.mp4"

    def finished(message):
        assert (call := plane.send(message)).head()["ok"], call.head()
        return call.result()["content"] if call.head()["status"] not in ("queued", "running") else None

    head, timeline, *_ = machine.until(lambda: finished(tool("start_video_analysis", url="clip.mp4")))
    # No better model can be fetched from this network.
    warnings = [warning for warning in json.loads(head["text"])["warnings"] if not warning.startswith("stand_in_model")]
    assert (json.loads(head["text"])["status"], warnings) == ("completed", [])
    assert re.search(r"said +The meeting is in the blue room", timeline["text"]), timeline
    assert re.search(r"shown +Tickets cost 35 euros", timeline["text"]), timeline

    # It runs yt-dlp, its scripts and the workers' confinement.
    report = owner.post("/maintenance", act="report").text
    assert not re.search("^(failed|blocked)", report, re.MULTILINE), report
    assert all(re.search(f"^passed +{name}", report, re.MULTILINE) for name in ("confinement", "yt-dlp")), report
    plane.close()
    assert plane.violations == []


@pytest.mark.parametrize("board", BOARDS)
def test_a_build_is_small_and_whole_and_has_no_shell_or_secret(board):
    assert update_of(board).stat().st_size <= 160 << 20 and image_of(board).stat().st_size <= 350 << 20
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=IMAGES / board, check=True)
    packages = {row.split()[0] for row in (IMAGES / board / "packages.tsv").read_text().splitlines()[1:]}
    with tarfile.open(IMAGES / board / "licences.tar.gz") as licences:
        assert {f"licences/debian/{name}" for name in packages | {"libc6", "libavcodec61"}} <= set(licences.getnames())
    work = IMAGES / "work" / board
    programs = {path.name for folder in ("bin", "sbin") for path in (work / "root/usr" / folder).iterdir()}
    tools = {"blkid", "e2fsck", "fsck.fat", "gpgv", "mke2fs", "modprobe", "python3", "python3.13"}
    assert programs == {"video-evidence", "video-evidence-worker", *tools}
    files = [path for tree in ("root", "boot") for path in (work / tree).rglob("*") if path.is_file() and not path.is_symlink()]
    key = (Path(os.environ["XDG_CONFIG_HOME"]) / "video-evidence/signing-key.pem").read_bytes().splitlines()[1]
    assert not [path for path in files if key in path.read_bytes() or path.stat().st_mode & 0o6000]
