"""Who gets past the panel's gate, and what its uploads and acts leave behind."""

import json
import re
import ssl

import pytest
from browser import PASSWORD, Http, claim_code
from support import LIST, PROJECT, children, contents, eventually, https

ROUTES = re.findall(r'\.route\(\s*"([^"]+)"', (PROJECT / "app/panel/src/routes.rs").read_text())


@pytest.fixture
def owner(box):
    box.configure(panel_listen="127.0.0.1:0", lan_listen="127.0.0.1:0")
    box.serve()
    return Http(box).claim()


def test_the_certificate_outlives_a_restart(box, owner):
    served = []
    for _ in range(2):
        served.append(ssl.get_server_certificate(("127.0.0.1", Http(box, True).port)))
        box.stop()
        box.serve()
    assert served[0] == served[1]


@pytest.mark.parametrize("is_lan", [False, True])
def test_no_route_but_login_and_claim_answers_without_a_session(box, owner, is_lan):
    stranger, video = Http(box, is_lan), box.analyze("3.mp4")["video_id"]
    assert len(ROUTES) > 15
    for cookie in ("", f"{owner.cookie[:-4]}AAAA", f"__Host-session-{stranger.port}=", f"session-{stranger.port}="):
        stranger.cookie = cookie
        for path in [route.replace("{video}", video) for route in ROUTES] + ["/nothing", "/login/", "/login/../settings"]:
            answers = [stranger.send(method, path, x_csrf="") for method in ("GET", "HEAD", "POST", "PUT", "DELETE")]
            if path in ("/login", "/claim"):
                assert answers[0].status == 200 and "Sign in" in answers[0].text
            else:
                assert [answer.status for answer in answers] == [303, 303, 401, 401, 401], path
                assert answers[0].headers["Location"].startswith("/login?") and not answers[0].body
            assert "default-src 'none'" in answers[0].headers["Content-Security-Policy"]


def test_a_foreign_host_or_origin_and_a_form_without_its_token_are_refused(box, owner):
    for client in (owner, Http(box, is_lan=True).sign_in()):
        for host in ("example.com", "127.0.0.1.example.com", "8.8.8.8", "a'b.local", "local", ""):
            assert client.get("/login", Host=host, Origin=None).status == 403, host
        for origin in ("https://example.com", "null", "http://127.0.0.1:1", client.origin + "0"):
            assert (
                client.get("/", Origin=origin).status == client.send("POST", "/login", "password=x", Origin=origin).status == 403
            )
    assert owner.get("/login", Host="192.168.1.2", Origin=None).status == 403
    assert Http(box, is_lan=True).get("/login", Host="video-evidence.local", Origin=None).status == 200
    before, form = contents(box.data / "secrets"), f"act=token&name=x&csrf={owner.csrf}"
    assert owner.send("POST", "/connect", form, Origin=None).status == 403
    assert owner.post("/connect", act="token", name="x", csrf="").status == 403
    assert owner.send("PUT", "/library/videos?name=a.mp4", b"x").status == 403
    assert contents(box.data / "secrets").keys() == before.keys()
    assert owner.send("POST", "/connect", form).status == 200 and "x" in box.run("token")
    for target in ("//example.com", "/\\example.com", "https://example.com", "/\t/example.com"):
        assert owner.post("/login", password=PASSWORD, next=target).headers["Location"] == "/"


def test_a_lan_caller_gains_nothing_of_loopbacks_trust(box, owner):
    lan = Http(box, is_lan=True)
    lan.cookie = f"__Host-session-{lan.port}={owner.cookie.split('=')[1]}"
    assert lan.get("/").status == 303
    assert "; Secure" in lan.post("/login", password=PASSWORD).headers["Set-Cookie"]
    lan.sign_in()
    for path in ("/mcp", "/metrics", "/readyz", "/healthz"):
        assert lan.get(path, X_Forwarded_For="127.0.0.1").status == 404
        assert lan.send("POST", path, json.dumps(LIST), x_csrf=lan.csrf, Content_Type="application/json").status == 404
    assert https(box.port("MCP on the LAN"), box.data / "lan-ca.pem", LIST, Cookie=lan.cookie)[0] == 401
    assert box.url not in lan.get("/connect").text and box.url in owner.get("/connect").text
    (box.folder / "outside.mp4").write_bytes((box.library / "1.mp4").read_bytes())
    assert "not in the library" in lan.post("/library", act="analyse", source=box.folder / "outside.mp4").text


def test_guessing_is_slowed_and_only_hashes_are_kept(box):
    box.serve()
    client, code = Http(box), claim_code(box)
    assert f"Claim code: {code}" in box.log() and code not in client.get("/claim").text
    assert "Use at least 8" in client.post("/claim", code=code, password="short", again="short").text
    client.claim()
    stored = b"".join(contents(box.data).values()).decode(errors="replace")
    assert "$argon2id$" in stored and not any(secret in stored for secret in (PASSWORD, code, client.cookie.split("=")[1]))
    stranger = Http(box)
    assert "Set-Cookie" not in stranger.post("/claim", code=code, password="another one", again="another one").headers
    statuses = [stranger.post("/login", password=f"guess {number}").status for number in range(20)]
    assert statuses[0] == 200 and statuses.count(429) > 10 and client.get("/").status == 200


def test_signing_out_a_new_password_and_a_reset_each_end_sessions(box, owner):
    second, third = Http(box).sign_in(), Http(box).sign_in()
    second.post("/logout")
    assert [client.get("/").status for client in (owner, second, third)] == [200, 303, 200]
    assert (
        "not the password"
        in owner.post("/settings", act="password", current="wrong", password="new password", again="new password").text
    )
    owner.keep_session(owner.post("/settings", act="password", current=PASSWORD, password="new password", again="new password"))
    assert [client.get("/").status for client in (owner, third)] == [200, 303]
    assert "Claim code" in box.run("panel", "reset") and owner.get("/").status == 303 and "Claim" in owner.get("/login").text


def test_an_upload_is_added_whole_or_not_at_all(box, owner):
    video = (box.library / "2.mp4").read_bytes()
    names = [
        owner.put("/library/videos", video, name=name).text for name in ("../../a.mp4", "C:\\b\\.c.mp4", "名" * 200 + ".mp4")
    ]
    assert names[:2] == ["a.mp4", "c.mp4"] and names[2].endswith(" (1).mp4")
    assert owner.put("/library/videos", (box.library / "3.mp4").read_bytes(), name="a.mp4").text == "a (2).mp4"
    before = contents(box.data / "library")
    assert "not a video" in owner.put("/library/videos", b"Just notes.", name="notes.mp4").text
    assert "not added" in owner.put("/library/captions", b"Just notes.", beside="a.mp4", name="a.srt").text
    assert owner.put("/library/captions", b"0:0.0 --> 0:1.0\nHi\n", beside="../settings.toml", name="a.srt").status == 404
    assert owner.post("/library/room", bytes=1 << 50).status == 507
    for length, status in [(1 << 50, 507), (len(video) + 1, None)]:
        connection = owner.connect()
        connection.request("PUT", "/library/videos?name=cut.mp4", video, owner.headers(x_csrf=owner.csrf, Content_Length=length))
        assert connection.getresponse().status == status if status else eventually(lambda: list(box.data.glob("scratch/*/*")))
        connection.close()
    eventually(lambda: not list(box.data.glob("scratch/*")))
    assert contents(box.data / "library") == before


def test_a_file_is_served_by_range_and_a_job_can_be_cancelled_and_taken_up_again(box, owner):
    page = owner.post("/library", act="analyse", source="talk.mp4", depth="deep").headers["Location"]
    eventually(lambda: children(box.server, "senses"))
    assert "会议记录" in owner.get("/").text
    owner.post(page, act="cancel")
    assert "Cancelled" in owner.get(page).text and "Nothing is being analysed" in owner.get("/").text
    assert box.call("get_video_analysis", job_id=page.split("/")[-1])["error_code"] == "cancelled"
    whole, part = (box.library / "talk.mp4").read_bytes(), owner.get(f"{page}/file", Range="bytes=100-199")
    assert (part.status, part.body, owner.get(f"{page}/file").body) == (206, whole[100:200], whole)
    owner.post(page, act="analyse", depth="deep")
    eventually(lambda: "Export" in owner.get(page).text)
    assert "blue room" in owner.get(page).text and owner.get(f"{page}/cover").body.startswith(b"\xff\xd8")


def test_an_address_that_the_server_could_not_start_with_is_not_saved(box, owner):
    before = (box.data / "settings.toml").read_text()
    assert "cannot be used" in owner.post("/settings", act="save", lan_listen=f"127.0.0.1:{owner.port}").text
    assert (box.data / "settings.toml").read_text() == before
