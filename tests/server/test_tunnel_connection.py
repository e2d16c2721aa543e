"""Polling, recovery, and what the owner is told."""

import json
import random
import re
import socket
import socketserver
import threading
import time
from email.utils import formatdate

import pytest
from control_plane import KEY, TUNNEL, ControlPlane, refusal
from support import LIST, eventually, free_port, make_certificate, tool


def polls_after(plane, *script):
    """The polls that got these answers, and the one after them."""
    with plane.changed:
        is_open = bool(plane.open_poll)
        first = len(plane.polls) - is_open
        plane.on_poll += script
    eventually(lambda: len(plane.polls) > first + len(script))
    return plane.polls[first : first + len(script) + 1]


def gaps(polls):
    """Leaving out the first, which may have been open for a while."""
    return [later["at"] - earlier["at"] for earlier, later in zip(polls[1:], polls[2:], strict=False)]


def set_up(box, plane, key=KEY, *options):
    box.configure(tunnel_base_url=plane.url)
    box.run("tunnel", "setup", f" {TUNNEL}\n", *options, typed=f"\ufeff {key}\r\n")


def problem(box):
    return next((check for name, check in box.checks().items() if name.startswith("Tunnel") and check["error_code"]), None)


def test_an_owner_gets_from_nothing_to_a_working_tunnel_without_a_restart(box, plane):
    box.serve()
    assert "not set up" in box.run("tunnel", "status") and not plane.requests
    for arguments, key, advice in [
        (["tunnel_short"], KEY, "32 small letters"),
        ([TUNNEL], "sk-admin-1", "admin key"),
        ([TUNNEL], TUNNEL, "not the key"),
        ([TUNNEL], "", "copy it again"),
    ]:
        assert advice in box.run("tunnel", "setup", *arguments, typed=key, status=1)
    assert "tunnel_id" not in (box.data / "settings.toml").read_text()
    set_up(box, plane)
    assert plane.send(LIST).result()
    status = box.run("tunnel")
    assert all(words in status for words in ['"Living room"', "connected; last good poll", "1 delivered", "9 are offered"]), (
        status
    )
    assert {path.stat().st_mode & 0o077 for path in [box.data / "secrets", *(box.data / "secrets").iterdir()]} == {0}

    assert {path.rsplit("/", 1)[1] for path, _ in plane.requests} == {TUNNEL, "poll", "response"}
    [headers] = {
        tuple(
            sorted(
                (name.lower(), value)
                for name, value in headers.items()
                if re.match("(?i)x-tunnel-client|user|accept$|openai", name)
            )
        )
        for _, headers in plane.requests
    }
    assert re.fullmatch("[0-9a-f]{32}", (headers := dict(headers)).pop("x-tunnel-client-instance-id"))
    assert headers == {
        "accept": "application/json",
        "user-agent": "video-evidence/0.1.0",
        "x-tunnel-client-name": "video-evidence",
        "x-tunnel-client-version": "0.1.0",
        "x-tunnel-client-wire-protocol-version": "2026-08-25",
    }

    # The key is revoked, and the owner enters a new one.
    plane.key = "sk-new"
    plane.on_poll.append((204,))
    eventually(lambda: "wrong or revoked" in box.log())
    refused = len(plane.requests)
    time.sleep(1.5)
    assert len(plane.requests) == refused and "failed   Tunnel polling: The key is wrong" in box.run("tunnel", status=1)
    call = plane.send(LIST)
    box.run("tunnel", "setup", TUNNEL, "--organization", "org-Home", typed="sk-new")
    assert call.done.wait(30) and call.attempts[0][2]["OpenAI-Organization"] == "org-Home"

    # A key never follows the address to another service.
    other = ControlPlane()
    (box.data / "settings.toml").write_text((box.data / "settings.toml").read_text().replace(plane.url, other.url))
    assert "No key has been entered" in box.run("tunnel", status=1)
    plane.on_poll.append((204,))
    eventually(lambda: "No key has been entered" in box.log())
    box.run("tunnel", "remove")
    assert not other.requests and [path.name for path in (box.data / "secrets").iterdir()] == ["panel.json"]
    other.close()


def test_without_a_server_the_status_says_so_and_takes_no_commands(box, plane):
    set_up(box, plane)
    status = box.run("tunnel", status=1)
    assert "passed   Tunnel key" in status and "The server is not running" in status and not plane.polls
    box.configure(tunnel_base_url="http://service.example.com")
    assert "must be an https:// address" in box.run("serve", status=1)


def test_two_servers_on_one_folder_poll_one_at_a_time(box, connected):
    first = box.server
    box.serve(**box.tunnel)
    time.sleep(1.5)
    first.kill()
    first.wait()
    assert connected.send(LIST).result()


def test_empty_and_broken_polls_neither_spin_nor_stop_it(connected):
    empty = polls_after(connected, *[(204,), (200, '{"commands": []}'), (200, '{"commands": null}')] * 2)
    assert sum(gaps(empty)) > 0.15 * 5 and {poll["wait"] for poll in empty[1:]} == {30}
    assert (connected.polls[0]["wait"], connected.polls[0]["limit"]) == (1, 20)
    broken = polls_after(
        connected, "cut", (200, "<html>Sign in to the Wi-Fi</html>"), "hang", (302, "", {"Location": "/elsewhere"})
    )
    assert {poll["wait"] for poll in broken[1:]} == {1} and broken[3]["port"] != broken[2]["port"]
    assert connected.send(LIST).result()


def test_back_off_grows_obeys_retry_after_and_is_reset_by_a_good_poll(connected):
    grown = gaps(polls_after(connected, (204,), *[refusal(503)] * 4, (204,), refusal(429, Retry_After="junk")))
    assert all(gap >= 0.15 * 2**n for n, gap in enumerate(grown[:4])) and grown[5] < 2.4
    assert gaps(polls_after(connected, (204,), refusal(429, Retry_After="2")))[0] >= 2
    assert gaps(polls_after(connected, (204,), refusal(503, Retry_After=formatdate(time.time() + 4, usegmt=True))))[0] >= 2


def test_each_refusal_gives_its_advice_and_polling_is_judged_by_real_polls(box, connected):
    for answer, advice in [
        (refusal(400, "invalid_tunnel_id_format"), "Copy it again"),
        (refusal(403, "tunnel_active_organization_required"), "organization id"),
        (refusal(403, "tunnel_missing_principals"), "organization that owns"),
        (refusal(401, "tunnel_request_mismatch"), "a bug"),
        ((403, json.dumps({"code": "tunnel_use_forbidden"})), "Read and Use"),
        ((403, json.dumps({"detail": "no"})), "wrong or revoked"),
        ((403, "<html>Blocked</html>"), "a proxy may be blocked"),
        (refusal(429, "rate_limit_exceeded"), "Nothing need be done"),
        (refusal(503, "tunnel_transport_unavailable"), "Nothing need be done"),
    ]:
        connected.on_metadata.append(answer)
        check = box.checks()["Tunnel key"]
        assert (
            advice in check["detail"]
            and "trace-42" in check["detail"]
            and KEY not in check["detail"]
            and check["outcome"] != "passed"
        )
    connected.on_poll.append(refusal(401, "tunnel_use_forbidden"))
    eventually(lambda: "Read and Use" in box.log())
    assert problem(box)["name"] == "Tunnel polling"


@pytest.fixture
def proxy():
    """Leads only to loopback, and only with its password."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            head = list(iter(self.rfile.readline, b"\r\n"))
            if not any(b"Basic bWU6cEBzcw==" in line for line in head):
                return self.wfile.write(b"HTTP/1.1 407 Password\r\n\r\n")
            server.targets.append(target := head[0].split()[1].decode())
            with socket.create_connection(("127.0.0.1", int(target.split(":")[1]))) as site:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=self.relay, args=[site, self.connection], daemon=True).start()
                self.relay(self.connection, site)

        def relay(self, source, target):
            try:
                while data := source.recv(65536):
                    target.sendall(data)
                target.shutdown(socket.SHUT_RDWR)
            except OSError:
                pass

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.targets, server.daemon_threads, server.url = [], True, f"http://me:p%40ss@127.0.0.1:{server.server_address[1]}"
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    yield server
    server.shutdown()


def test_certificates_and_proxies_are_used_as_set_and_named_when_they_fail(box, proxy):
    ca, certificate = make_certificate(box.folder, "service")
    plane = ControlPlane(certificate)
    box.configure(tunnel_base_url=plane.url, tunnel_id=TUNNEL)
    box.environment["CONTROL_PLANE_API_KEY"] = KEY
    assert problem(box)["name"] == "Tunnel certificate" and not plane.requests
    box.environment |= {"CA_BUNDLE": str(ca), "HTTPS_PROXY": proxy.url.replace("p%40ss", "wrong")}
    assert (failed := problem(box))["name"] == "Tunnel proxy" and "wrong" not in failed["detail"]
    box.environment["NO_PROXY"] = "localhost"
    assert box.checks()["Tunnel name lookup"]["outcome"] == "passed" and problem(box)["name"] == "Tunnel polling"
    box.serve(CONTROL_PLANE_HTTP_PROXY=proxy.url)
    assert plane.send(LIST).result() and set(proxy.targets) == {f"localhost:{plane.server_port}"} and not problem(box)
    box.stop()
    box.configure(tunnel_base_url=f"https://localhost:{free_port()}")
    assert problem(box)["name"] == "Tunnel connection" and plane.violations == []
    plane.close()


def test_a_thousand_calls_on_a_bad_line_are_each_answered_once_or_expire(box, connected):
    dice, analyses = random.Random(5), []

    def chance(kind):
        faults = [refusal(429, "rate_limit_exceeded"), refusal(503, "tunnel_transport_unavailable"), "drop"]
        return dice.choice([*faults, "cut" if kind == "poll" else "drop after"]) if dice.random() < 0.12 else None

    def make(number):
        video = f"{number % 8 + 1}.mp4"
        if number % 25 == 0:
            analyses.append(connected.command(tool("start_video_analysis", id=number, url=video, depth="quick", wait_seconds=0)))
            return analyses[-1]
        return connected.command(tool("workspace", id=number % 3, source=video))

    calls = [make(number) for number in range(1000)]
    items = [call.item for call in calls]
    for call in dice.sample(calls, 200):
        call.tokens.add(token := call.item["shard_token"] + dice.choice(["", "-again"]))
        items.insert(items.index(call.item) + dice.choice([1, 5, 300]), {**call.item, "shard_token": token})
    connected.chance = chance
    connected.enqueue(*items)
    eventually(lambda: not connected.waiting)
    connected.chance = lambda kind: None

    def is_idle():
        checks = box.checks()
        counts = [int(number) for number in re.findall(r"(\d+) [a-z]", checks["Tunnel answers"]["detail"])]
        return connected.send(LIST).result() and int(checks["Tunnel calls"]["detail"].split()[0]) == sum(counts)

    eventually(is_idle)
    answered = [(number, call) for number, call in enumerate(calls) if call.done.is_set()]
    ids = {}
    for number, call in answered:
        assert len(call.taken) == 1 and call.head()["ok"]
        assert call in analyses or call.head()["duration"] == number % 8 + 1
        assert ids.setdefault(number % 8, call.head()["video_id"]) == call.head()["video_id"]
    # The rest never reached the box, or had all three of their posts refused.
    assert all(call.done.is_set() or not call.handed_at or len(call.attempts) >= 3 for call in calls) and len(answered) > 800
    print(f"{len(answered)} answered, {sum(not call.handed_at for call in calls)} never handed over")
    for video in {call.item["jsonrpc"]["params"]["arguments"]["url"] for call in analyses if call.handed_at}:
        head = connected.send(tool("get_video_analysis", job_id=ids[int(video[0]) - 1], wait_seconds=40)).head()
        assert head["status"] == "completed"
