"""An image in QEMU, started by `image/boot`, with its console, its plug and its panel."""

import contextlib
import gzip
import http.client
import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import time

from browser import PASSWORD, Http
from network import LEASED
from support import PROJECT

IMAGES = PROJECT / "target/image"
BOARDS = os.environ.get("BOARDS", "").split()
CODE = "TEST-CODE-2345"
# Emulation is slow, and the more so on a busy machine.
PATIENCE = 900
# Lets the keyboard kill processes, which the image has no other way to do.
MAGIC_KEYS = ["-smbios", "type=11,value=io.systemd.stub.kernel-cmdline-extra=sysrq_always_enabled"]


def image_of(board):
    return IMAGES / board / f"video-evidence-{board}.img.gz"


def update_of(board):
    return next((IMAGES / board).glob("*.update"))


class Owner(Http):
    def __init__(self, address):
        self.address, self.origin, self.cookie, self.csrf = address, f"https://{address}", "", ""

    def connect(self):
        return http.client.HTTPSConnection(self.address, context=ssl._create_unverified_context(), timeout=PATIENCE)

    def claim(self, code=CODE):
        return self.keep_session(self.post("/claim", code=code, password=PASSWORD, again=PASSWORD))


class Machine:
    def __init__(self, board, folder):
        self.board, self.folder, self.disk, self.process, self.read_to = board, folder, folder / "disk", None, 0

    def flash(self, wishes=f"claim_code = {CODE}"):
        with gzip.open(image_of(self.board)) as image, self.disk.open("wb") as disk:
            while block := image.read(1 << 20):
                disk.write(block) if block.count(0) < len(block) else disk.seek(len(block), os.SEEK_CUR)
            disk.truncate(8 << 30)
        if wishes:
            self.write("video-evidence.txt", wishes.encode())

    def write(self, name, content):
        """On the boot partition."""
        subprocess.run(["mcopy", "-o", "-i", f"{self.disk}@@1M", "-", f"::{name}"], input=content, check=True)

    def read(self, name):
        return subprocess.run(["mtype", "-i", f"{self.disk}@@1M", f"::{name}"], capture_output=True).stdout

    def start(self, *options):
        environment = os.environ | {"DISK": str(self.disk), "NETWORK": "tap,ifname=tap0,script=no,downscript=no"}
        self.read_to = len(self.console())
        with (self.folder / "console").open("ab") as console:
            command = [PROJECT / "image/boot", self.board, "-qmp", f"unix:{self.folder}/qmp,server,nowait", *options]
            self.process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=console, stderr=console)

    def cut_power(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def console(self):
        file = self.folder / "console"
        return file.read_bytes().decode("latin-1") if file.exists() else ""

    def until(self, check):
        deadline = time.monotonic() + PATIENCE
        while not (found := check()):
            assert time.monotonic() < deadline and self.process.poll() is None, self.console()[-3000:]
            time.sleep(0.1)
        return found

    def says(self, pattern):
        """Waits for the console to, after what it was last waited for."""
        found = self.until(lambda: re.compile(pattern).search(self.console(), self.read_to))
        self.read_to = found.end()
        return found

    def serves(self, address=LEASED):
        self.says(rf"Open https://video-evidence.local or https://{address}\s")
        return Owner(address)

    def command(self, name, /, **arguments):
        self.until((self.folder / "qmp").exists)
        with socket.socket(socket.AF_UNIX) as control:
            control.connect(str(self.folder / "qmp"))
            lines = control.makefile("rw")
            for message in ({"execute": "qmp_capabilities"}, {"execute": name, "arguments": arguments}):
                print(json.dumps(message), file=lines, flush=True)
                answer = next(answer for line in lines if {"return", "error"} & (answer := json.loads(line)).keys())
                assert "return" in answer, answer

    def kill_all_but_process_1(self):
        self.command("send-key", keys=[{"type": "qcode", "data": key} for key in ("alt", "sysrq", "i")])


def make_update(board, version, change=lambda root: None):
    """The built system under another version, with whatever `change` does to its root. It is kept by its version."""
    built, work = IMAGES / "work" / board, IMAGES / "work" / f"{board}-test-{version}"
    update = work.with_name(f"{board}-test-{version}.update")
    if not update.exists() or update.stat().st_mtime < image_of(board).stat().st_mtime:
        shutil.rmtree(work, ignore_errors=True)
        for part in ("root", "early", "start"):
            shutil.copytree(built / part, work / part, symlinks=True)
        change(work / "root")
        subprocess.run([PROJECT / "image/pack", board, work, version, work / "update"], check=True)
        (work / "update").rename(update)
        shutil.rmtree(work)
    return update.read_bytes()


def answers(owner):
    with contextlib.suppress(OSError, http.client.HTTPException):
        return owner.get("/login").status in (200, 303)
