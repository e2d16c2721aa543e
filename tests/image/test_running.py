"""The box in a home: its network, disks, buttons and boot file."""

import contextlib
import email.utils
import http.client
import socket
import subprocess
import time

import pytest
from browser import PASSWORD
from machine import CODE, MAGIC_KEYS, answers
from network import LEASED, ROUTER, ask_mdns
from test_walk import with_settings

pytestmark = pytest.mark.only("n100")
MOVED, FIXED, TYPED = "192.168.77.60", "192.168.77.70", "192.168.77.80"


def open_ports():
    found = set()
    for port in range(1, 10_000):
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection((LEASED, port), timeout=60):
            found.add(port)
    return found


def test_it_follows_its_network_and_outlives_its_server(machine, network):
    network.clock_offset = 3 * 86_400
    machine.start(*MAGIC_KEYS)
    machine.command("set_link", name="cable", up=False)
    machine.says("Plug in a network cable")
    machine.command("set_link", name="cable", up=True)
    owner = machine.serves().claim()
    machine.until(lambda: ask_mdns("video-evidence.local") == LEASED)
    machine.until(lambda: "The clock is set from the network" in owner.get("/box").text)
    told = email.utils.parsedate_to_datetime(owner.get("/").headers["Date"]).timestamp()
    assert abs(told - time.time() - network.clock_offset) < 600

    assert open_ports() == {80, 443}
    for host, expected in [("video-evidence.local", "https://video-evidence.local/"), ("example.com", None)]:
        (plain := http.client.HTTPConnection(LEASED)).request("GET", "/", headers={"Host": host})
        assert plain.getresponse().headers["Location"] == expected

    machine.until(lambda: network.log().count("DHCPACK") >= 3)
    assert machine.console().count("The address is") == 1
    machine.kill_all_but_process_1()
    machine.says("The server ended: signal: 9")
    machine.until(lambda: answers(owner))

    # Settings that the server cannot start with must not leave the box without a panel.
    with_settings(owner, 'lan_listen = "0.0.0.0:443"\n')
    machine.kill_all_but_process_1()
    machine.says("The settings were set aside")
    machine.until(lambda: answers(owner))

    network.lease(MOVED)
    owner = machine.serves(MOVED).sign_in()
    machine.until(lambda: ask_mdns("video-evidence.local") == MOVED)
    assert "same network" in owner.post("/box", act="fixed", address=FIXED, gateway="10.0.0.1").text
    for is_kept in (False, True):
        owner.post("/box", act="fixed", address=FIXED, gateway=ROUTER)
        at_fixed = machine.serves(FIXED).sign_in()
        is_kept and at_fixed.post("/box", act="keep")
        at_fixed.post("/box", act="reboot")
        machine.says("is starting")
        machine.serves(FIXED if is_kept else MOVED)

    machine.command("system_powerdown")
    assert machine.process.wait(120) == 0 and "cannot be unmounted" not in machine.console()


def test_the_boot_file_is_obeyed_once_and_only_a_reset_erases_the_data(machine, clip):
    def start_with(text):
        machine.cut_power()
        text and machine.write("video-evidence.txt", text.replace("\n", "\r\n").encode("utf-16"))
        machine.start()

    start_with(None)
    owner = machine.serves().claim()
    owner.put("/library/videos", clip, name="kept.mp4")

    start_with(mistaken := f"reset_password = yes\nadress = {TYPED}")
    machine.serves()
    assert b"Line 2" in machine.read("problem.txt") and owner.get("/").status == 200
    assert machine.read("video-evidence.txt").decode("utf-16").split() == mistaken.split()

    start_with(f"reset_password = yes\nclaim_code = other-code-77\naddress = {TYPED}\ngateway = {ROUTER}")
    owner = machine.serves(TYPED).claim("OTHER CODE 77")
    assert not machine.read("problem.txt")

    # The first superblock is lost, and the partition is mended from a spare one.
    machine.cut_power()
    with machine.disk.open("r+b") as disk:
        disk.seek(1025 << 20)
        disk.write(bytes(4096))
    start_with(None)
    machine.serves(TYPED)
    assert "kept" in owner.get("/library?show=files").text and "has been repaired" in owner.get("/").text

    assert "not the password" in owner.post("/box", act="reset", password="guess").text
    assert "Erasing" in owner.post("/box", act="reset", password=PASSWORD).text
    code = machine.says(r"Making the data partition[\s\S]*?Claim code: (\S+)\s")[1]
    owner = machine.serves().claim(code)
    assert code != CODE and "kept" not in owner.get("/library?show=files").text

    # One that cannot be mended is left as it is, and no upload is taken.
    machine.cut_power()
    subprocess.run(["fallocate", "--punch-hole", "--offset=1025M", "--length=7000M", machine.disk], check=True)
    with machine.disk.open("r+b") as disk:
        disk.seek(1025 << 20)
        disk.write(noise := b"\xaa" * (8 << 20))
    start_with(f"claim_code = {CODE}")
    owner = machine.serves().claim()
    assert "has not been erased" in owner.get("/").text and owner.put("/library/videos", clip, name="a.mp4").status == 507
    machine.cut_power()
    with machine.disk.open("rb") as disk:
        disk.seek(1025 << 20)
        assert disk.read(len(noise)) == noise


def test_usb_disks_join_the_library_and_are_never_written(machine, clip, tmp_path):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/假期.mp4").write_bytes(clip)
    fat, ext, exfat = disks = [tmp_path / name for name in ("fat", "ext", "exfat")]
    for disk in disks:
        subprocess.run(["truncate", "-s", "64M", disk], check=True)
    subprocess.run(["sfdisk", "-q", fat], input=b"start=2048, type=c", check=True)
    subprocess.run(["mkfs.fat", "-n", "STICK", "--offset", "2048", fat], check=True)
    subprocess.run(["mcopy", "-i", f"{fat}@@1M", tmp_path / "files/假期.mp4", "::"], check=True, env={"LC_ALL": "C.UTF-8"})
    subprocess.run(["mkfs.ext4", "-qL", "../data", "-d", tmp_path / "files", ext], check=True)
    subprocess.run(["mkfs.exfat", "-L", "CAMERA", exfat], check=True)
    before = [disk.read_bytes() for disk in disks]
    machine.start()
    owner = machine.serves().claim()
    for disk in disks:
        machine.command("blockdev-add", **{"node-name": disk.name, "driver": "file", "filename": str(disk)})
        machine.command("device_add", driver="usb-storage", drive=disk.name, id=disk.name)
    machine.until(lambda: all(f"/media/{name}" in owner.get("/box").text for name in ("STICK", "_data", "CAMERA")))
    for folder in ("STICK", "_data"):
        page = owner.post("/library", act="analyse", source=f"/media/{folder}/假期.mp4").headers["Location"]
        assert owner.get(f"{page}/file").body == clip
    machine.command("device_del", id="fat")
    machine.until(lambda: "STICK" not in owner.get("/box").text)
    owner.post("/box", act="shut_down")
    assert machine.process.wait(120) == 0 and [disk.read_bytes() for disk in disks] == before
