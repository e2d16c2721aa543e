"""Updates, with each of the two loaders."""

import functools
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from browser import chromium
from machine import make_update, update_of
from network import ROUTER

pytestmark = pytest.mark.only("n100", "rpi4")
GOOD = "9.1"


def without_large_files(root):
    """They would only make packing slow."""
    for file in list(root.glob("usr/lib/*-linux-gnu/*")):
        if file.stat().st_size > 2_500_000:
            file.unlink()


def panicking(root):
    without_large_files(root)
    (root / "usr/bin/video-evidence").unlink()


def hanging(root):
    without_large_files(root)
    (root / "usr/bin/video-evidence").write_text("#!/usr/bin/python3\nimport time\ntime.sleep(1e6)\n")


def without_a_decoder(root):
    next(root.glob("usr/lib/*-linux-gnu/libavcodec.so.*")).write_bytes(b"")


def test_bad_updates_are_refused_or_rolled_back_and_a_good_one_is_kept(machine, clip, tmp_path):
    good = make_update(machine.board, GOOD)
    broken = [
        ("9.2", panicking, "Kernel panic", "crashed, hung or lost power"),
        ("9.3", hanging, "softdog: Initiating", "crashed, hung or lost power"),
        ("9.4", without_a_decoder, "Going back to version", "self-test failed"),
    ]
    updates = [make_update(machine.board, version, change) for version, change, *_ in broken]
    machine.start()
    first = machine.says(r"Video Evidence (\S+) is starting")[1]
    owner = machine.serves().claim()
    owner.put("/library/videos", clip, name="clip.mp4")
    page = owner.post("/library", act="analyse", source="clip.mp4").headers["Location"]
    machine.until(lambda: all(words in owner.get(page).text for words in ("Tickets", "blue room", "Contact sheet")))

    def has_its_data():
        return owner.get(f"{page}/file").body == clip and "blue room" in owner.get(f"{page}/export?format=json").text

    for update, why in [
        (good[:-1] + bytes([good[-1] ^ 1]), "not what was signed"),
        (good[: len(good) // 2], "cut short"),
        (good.replace(GOOD.encode(), b"9.9", 1), "not signed"),
        (update_of(machine.board).read_bytes(), "not newer"),
        (clip, "not an update"),
    ]:
        assert why in owner.put("/box/update", update).text
    assert "Restarting" not in machine.console()

    for (version, _, sign, why), update in zip(broken, updates, strict=True):
        assert owner.put("/box/update", update).status == 200
        machine.says(sign)
        assert machine.says(r"Video Evidence (\S+) is starting")[1] == first
        machine.serves()
        assert version in (text := owner.get("/box").text) and why in text and has_its_data()

    if machine.board == "n100":
        (tmp_path / "good.update").write_bytes(good)
        with chromium(owner.origin) as browser:
            name, value = owner.cookie.split("=")
            browser.page.context.add_cookies([{"name": name, "value": value, "url": owner.origin}])
            browser.open("/box")
            browser.inspect("box")
            browser.page.set_input_files("#update", tmp_path / "good.update")
            browser.sees("The new version will test itself")
            browser.errors.clear()
    else:
        (tmp_path / "site").mkdir()
        (tmp_path / "site/good.update").write_bytes(good)
        with HTTPServer((ROUTER, 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as site:
            threading.Thread(target=site.serve_forever, daemon=True).start()
            assert "404" in owner.post("/box", act="update", url=f"http://{ROUTER}:{site.server_port}/none").text
            assert "Restarting" in owner.post("/box", act="update", url=f"http://{ROUTER}:{site.server_port}/good.update").text
            site.shutdown()
    machine.says(f"Video Evidence {GOOD} is starting")
    machine.serves()
    assert "still testing itself" in owner.put("/box/update", updates[0]).text
    machine.says(f"Version {GOOD} passed its self-test")
    machine.cut_power()
    machine.start()
    assert machine.says(r"Video Evidence (\S+) is starting")[1] == GOOD
    machine.serves()
    assert "testing itself" not in owner.get("/box").text and has_its_data()
