"""MCP on the LAN, and the limits that it shares with the public listener."""

import re
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ERAS, LIST, eventually, https, tool


@pytest.fixture
def lan(box):
    def start(**settings):
        box.configure(lan_listen="127.0.0.1:0", **settings)
        box.token = box.run("token", "add", "laptop").strip()
        box.serve()
        return lambda *arguments, **options: https(box.port("LAN"), box.data / "lan-ca.pem", *arguments, **options)

    return start


def test_a_listener_without_a_gate_starts_only_on_loopback(box):
    for host in ("0.0.0.0", "192.168.1.5", "::"):
        box.configure(host=host)
        assert "only on loopback" in box.run("serve", status=1)
    box.configure(host=None)
    box.serve()
    assert re.findall(r"\w+://[^:]+", box.log()) == ["http://127.0.0.1"] * 2 and not (box.data / "lan-ca.pem").exists()


def test_a_token_opens_the_library_and_nothing_else_until_it_is_revoked(box, lan):
    ask, other = lan(), box.run("token", "add", "phone").strip()
    url, trust = f"https://127.0.0.1:{box.port('LAN')}/mcp", {"NODE_EXTRA_CA_CERTS": str(box.data / "lan-ca.pem")}
    calls = [["workspace", {"source": "2.mp4"}], ["video", {"quantity": 1}], ["workspace", {"source": "/etc/hostname"}]]
    for era in ERAS:
        _, frame, outside = box.client(era, url, *calls, MCP_TOKEN=box.token, **trust)
        assert frame["content"][-1]["type"] == "image" and "not_in_library" in outside["content"][0]["text"]
    assert "No video is open" in str(ask(tool("video"), other)[2]), "each token has a last video of its own"

    assert [ask(LIST, token)[0] for token in (None, "ve_guess", box.token[:-1], box.token)] == [401, 401, 401, 200]
    assert ask(LIST, path=f"/mcp?access_token={box.token}")[0] == 401 and ask(LIST, Host="localhost")[0] == 401
    assert ask(LIST, box.token, Origin="https://other.example")[0] == 403
    assert [ask(token=box.token, path=path)[0] for path in ("/healthz", "/readyz", "/")] == [404] * 3
    assert "There is a token named" in box.run("token", "add", "laptop", status=1)
    box.run("token", "revoke", "laptop")
    assert [ask(LIST, token)[0] for token in (box.token, other)] == [401, 200] and box.run("token").split()[-1:] == ["phone"]
    assert not any(other.encode() in path.read_bytes() for path in box.folder.rglob("*") if path.is_file())
    assert "tokens: 1" in box.checks()["LAN"]["detail"]

    authority = (box.data / "lan-ca.pem").read_text()
    box.stop()
    box.serve()
    assert ask(LIST, other)[0] == 200 and (box.data / "lan-ca.pem").read_text() == authority
    described = subprocess.run(["openssl", "x509", "-text", "-noout"], input=authority, capture_output=True, text=True).stdout
    assert "Name Constraints: critical" in described and "DNS:local\n" in described


def test_rate_size_and_calls_at_once_are_limited(box, lan, model):
    ask = lan(calls_per_minute=8, calls_at_once=1)
    other = box.run("token", "add", "phone").strip()
    assert ask(LIST, other, Content_Length=str(5 << 20))[0] == 413
    assert ask(tool("workspace", source="talk.mp4"), other)[0] == 200
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(ask, tool("video", quantity=1), other)
        eventually(lambda: model.requests)
        assert ask(LIST, other)[0] == 429
        model.may_answer.set()
        assert slow.result()[0] == 200
    answers = [ask(LIST, box.token) for _ in range(12)]
    assert [status for status, _, _ in answers[:8]] == [200] * 8 and ask(LIST, other)[0] == 200
    assert all(int(headers["Retry-After"]) >= 1 for status, headers, _ in answers if status == 429) and answers[-1][0] == 429
    assert 429 in [ask(LIST, "ve_guess")[0] for _ in range(45)]


def test_connections_that_say_nothing_are_few_and_are_closed(box, lan):
    ask = lan()
    silent = [socket.create_connection(("127.0.0.1", box.port("LAN")), timeout=60) for _ in range(64)]
    with pytest.raises((ssl.SSLError, ConnectionError)):
        ask(LIST, box.token)
    assert all(connection.recv(1) == b"" for connection in silent)
    assert ask(LIST, box.token)[0] == 200
