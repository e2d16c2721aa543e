"""The owner's paths through the panel, in real Chromium. No page may log an error or break a rule of axe."""

import base64
import io
import json
import os
import re
import subprocess
import zipfile

import pytest
from browser import PASSWORD, Http, chromium, claim_code, expect
from control_plane import KEY, TUNNEL
from support import PROJECT, TOOLS, eventually, ffmpeg, free_port, tool

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([PROJECT / "scripts/make-demo", folder], check=True)
    return folder / "demo.mp4"


def test_the_whole_path_from_claim_to_delete(box, plane, demo):
    box.configure(tunnel_base_url=plane.url, panel_listen="127.0.0.1:0")
    box.serve()
    with chromium(Http(box, is_lan=True).origin) as browser:
        page = browser.page
        browser.open("/library")
        browser.inspect("claim")
        browser.fill(code="AAAA-AAAA-AAAA", password=PASSWORD, again=PASSWORD)
        browser.press("Claim")
        expect(page.locator("#code")).to_have_accessible_description("That is not the claim code.")
        browser.fill(code=claim_code(box).lower().replace("-", " "), password=PASSWORD, again=PASSWORD)
        page.keyboard.press("Enter")

        browser.fill(tunnel_id="tunnel_short", key=KEY)
        browser.press("Save and check")
        expect(page.locator("#tunnel_id")).to_have_accessible_description(re.compile("copy it again"))
        browser.fill(tunnel_id=f" {TUNNEL} ", key=KEY)
        browser.press("Save and check")
        browser.sees("it can read the tunnel")
        browser.sees("connected; last good poll")
        plane.send(tool("workspace", action="picture_test")).head()
        browser.sees("compare that with what the assistant read")
        code = json.loads((box.data / "picture-test.json").read_text())["code"]
        plane.send(tool("workspace", action="picture_test", code=code)).head()
        browser.sees("the assistant read the code")
        assert KEY not in page.content()
        browser.inspect("connect")

        page.get_by_role("link", name="Library").click()
        browser.inspect("library-empty")
        captions = {
            "name": "other name.en.srt",
            "mimeType": "",
            "buffer": b"1\n00:00:19,000 --> 00:00:21,000\nThank you for watching.\n",
        }
        page.set_input_files("#files", [captions, {"name": "demo.mp4", "mimeType": "", "buffer": demo.read_bytes()}])
        page.wait_for_url("**/videos/*")
        browser.sees("Offer ends Friday")
        browser.sees("Export")
        video = page.url.rsplit("/", 1)[1]
        assert sorted(file.name for file in (box.data / "library").iterdir()) == ["demo.mp4", "demo.mp4.en.srt"]

        cited = plane.send(tool("search_library", query="churn")).head()["results"][0]["link"]
        assert cited.startswith(f"{browser.origin}/videos/{video}?t=")
        page.goto(cited)
        expect(page.locator(".line[aria-current]")).to_contain_text("Churn")
        browser.inspect("video")

        page.get_by_role("link", name="Library").click()
        browser.inspect("library")
        page.get_by_role("searchbox").fill("quarterly results")
        page.keyboard.press("Enter")
        browser.sees("Results")
        browser.inspect("search")
        page.locator(".result").first.click()
        page.locator(".line", has_text="Offer ends Friday").focus()
        with page.expect_response(re.compile(r"/frame\?t=1[78]")) as frame:
            page.keyboard.press("Enter")
        at = float(frame.value.url.split("=")[1])
        same = box.call("video", video_id=video, time=at, quantity=1, quality="high")
        assert base64.b64decode(same["images"][0]) == frame.value.body() and "Offer ends Friday" in str(same | {"images": ""})
        page.locator("video").evaluate("video => video.addEventListener('playing', () => window.began ??= video.currentTime)")
        browser.press("Play from here")
        assert abs(float(eventually(lambda: page.evaluate("window.began?.toString()"))) - at) < 1

        page.get_by_text("Export").click()
        with page.expect_download() as notes:
            page.get_by_role("link", name="Notes (Markdown)").click()
        assert notes.value.suggested_filename == "Quarterly results (demo).md" and "Churn" in notes.value.path().read_text()
        browser.press("Pin")
        browser.press("Unpin")

        browser.open("/library")
        browser.fill(source="talk.mp4")
        page.select_option("#depth", "deep")
        browser.press("Analyse")
        page.wait_for_url("**/videos/*")
        browser.open("/")
        browser.sees("search_library")
        browser.inspect("home")

        browser.open(f"/videos/{video}")
        page.get_by_text("Delete", exact=True).click()
        browser.sees("deletes the uploaded file")
        browser.inspect("delete")
        browser.press("Delete for good")
        browser.sees("has been deleted")
        assert not list((box.data / "library").iterdir()) and page.locator(f"#video-{video}").count() == 0

        browser.open("/settings")
        browser.press("Sign out")
        browser.inspect("login")
        browser.open("/settings")
        browser.fill(password=PASSWORD)
        browser.press("Sign in")
        page.wait_for_url("**/settings")


def test_markup_in_a_title_a_name_a_caption_or_on_screen_stays_text_in_chinese_too(box):
    (box.folder / "shown.txt").write_text("<b>Bold</b> <script>")
    picture = "color=white:s=960x360:d=4,drawtext=textfile=shown.txt:fontsize=48:x=60:y=60"
    ffmpeg(f"-f lavfi -i {picture} -pix_fmt yuv420p clip.mp4", box.folder)
    (folder := box.folder / MARKUP).mkdir()
    (folder / f"\"'>{MARKUP}.mp4").write_bytes((box.folder / "clip.mp4").read_bytes())
    (folder / f"\"'>{MARKUP}.vtt").write_text("WEBVTT\n\n00:01.000 --> 00:02.000\n&lt;u&gt;Under&lt;/u&gt;\n")
    box.configure(library_folders=[])
    box.serve()
    with chromium((owner := Http(box).claim()).origin, locale="zh-CN") as browser:
        page = browser.page

        def has_only_text(name, *texts):
            for text in texts:
                browser.sees(text)
            assert page.locator("main :is(script, u, [onerror]), b:text-is('Bold')").count() == 0
            browser.inspect(f"zh-{name}")

        browser.open("/library")
        browser.fill(password=PASSWORD)
        browser.press("登录")
        page.get_by_text("设备上的文件夹").click()
        browser.fill(folder=str(folder))
        browser.press("添加文件夹")
        has_only_text("files", MARKUP)
        page.locator(".item").get_by_role("button", name="分析").click()
        has_only_text("video", "导出", MARKUP, "<b>Bold</b>", "<u>Under</u>")
        name = owner.get(page.url.removeprefix(owner.origin) + "/export").headers["Content-Disposition"]
        assert re.fullmatch(r"attachment; filename\*=UTF-8''[\w%]+\.md", name)
        for name, path in [("library", "/library"), ("search", f"/library?q=bold+\"'>{MARKUP}")]:
            browser.open(path)
            has_only_text(name, MARKUP if name == "library" else "搜索结果")
        for name in ("", "connect", "settings", "maintenance"):
            browser.open(f"/{name}")
            browser.inspect(f"zh-{name or 'home'}")
        page.get_by_role("link", name="English").click()
        browser.open("/")
        browser.sees("Everything is working")


def test_settings_explain_a_bad_value_say_what_would_go_and_hide_secrets(box, heavy):
    box.run("restore", heavy)
    box.configure(panel_port=free_port(), tunnel_proxy="http://me:hunter2@127.0.0.1:1")
    box.serve()
    file = box.data / "settings.toml"
    with chromium(Http(box).origin) as browser:
        page, before = browser.page, file.read_text()
        browser.claim(box)
        browser.open("/settings")
        browser.fill(evidence_quota="8 MB", retention_days="soon")
        page.keyboard.press("Enter")
        expect(page.locator("#retention_days")).to_have_accessible_description(re.compile("a number of days"))
        browser.inspect("settings-refused")
        browser.fill(retention_days="30")
        page.keyboard.press("Enter")
        browser.sees("This would remove")
        browser.inspect("settings-quota")
        doomed = {text.split()[-1] for text in page.locator(".notice li").all_inner_texts()}
        assert doomed and file.read_text() == before and len(everything := set(box.videos())) == 16
        browser.press("Save and remove these")
        eventually(lambda: set(box.videos()) == everything - doomed)

        assert "hunter2" not in page.content()
        browser.fill(
            tunnel_proxy=page.input_value("#tunnel_proxy").replace(":1", ":2"), extra_sites="a.example.com，b.example.com"
        )
        page.keyboard.press("Enter")
        browser.sees("after a restart")
        assert "http://me:hunter2@127.0.0.1:2" in file.read_text() and '["a.example.com", "b.example.com"]' in file.read_text()
        browser.press("Restart now")
        browser.sees("Restarting")
        browser.inspect("restarting")
        page.wait_for_url("**/settings?restarted")
        assert box.server.poll() is None and box.log().count("MCP is at") == 2 and "after a restart" not in page.content()
        # The page asks until the server is back.
        browser.errors[:] = [error for error in browser.errors if "ERR_CONNECTION" not in error]

        browser.open("/maintenance")
        browser.press("Check the box")
        browser.sees("workers can open no socket")
        browser.inspect("maintenance")
        with page.expect_download() as report:
            browser.press("Download a report")
        assert "confinement" in (text := report.value.path().read_text()) and "hunter2" not in text
        with page.expect_download() as backup:
            browser.press("Download a backup")
        content = backup.value.path().read_bytes()
        assert zipfile.ZipFile(io.BytesIO(content)).testzip() is None
        box.run("library", "remove", heavy.with_name(f"{min(everything - doomed)}.mp4"))
        page.set_input_files("#backup", {"name": "backup.zip", "mimeType": "", "buffer": content})
        browser.sees("Restored. Files: 0. Videos: 1.")


def test_the_lines_for_claude_code_and_codex_work_as_printed(box, model):
    box.configure(panel_port=free_port(), port=free_port(), lan_listen="127.0.0.1:0")
    del box.environment["VIDEO_EVIDENCE_PORT"]
    box.serve()
    with chromium(Http(box).origin) as browser:
        browser.claim(box)
        browser.fill(name="laptop")
        browser.press("Make its lines")
        browser.sees("not shown again")
        browser.inspect("connect-token")
        lines = {}
        for name in ("claude-here", "codex-here", "claude-lan", "codex-lan"):
            browser.page.click(f"[data-copy={name}]")
            expect(browser.page.locator(f"[data-copy={name}]")).to_have_text("Copied")
            lines[name] = browser.page.evaluate("navigator.clipboard.readText()")
        browser.open("/connect")
        assert re.search(r"ve_[\w-]{43}", lines["claude-lan"])[0] not in browser.page.content()

    # Whatever else a host would call goes to the test's own server as a proxy, and no further.
    proxy = model.url.removesuffix("/v1")
    path = os.pathsep.join([str(TOOLS / "node/bin"), str(TOOLS / "clients/node_modules/.bin"), "/usr/bin", "/bin"])
    for name, text in lines.items():
        (home := box.folder / name).mkdir()
        environment = {"HOME": str(home), "PATH": path, "HTTPS_PROXY": proxy, "HTTP_PROXY": proxy, "NO_PROXY": "127.0.0.1"}
        subprocess.run(["bash", "-e"], input=text, env=environment, cwd=home, text=True, check=True, timeout=120)
        check = "claude mcp list" if "claude" in name else "exec codex app-server"
        command = ["bash", "-c", f"[ -f ~/.bashrc ] && . ~/.bashrc; {check}"]
        host = box.spawn(command, env=environment, cwd=home, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        if "claude" in name:
            assert "Connected" in host.communicate(timeout=120)[0], name
            continue
        hello = {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}}
        for message in (hello, {"method": "initialized"}, {"id": 2, "method": "mcpServerStatus/list", "params": {}}):
            print(json.dumps(message), file=host.stdin, flush=True)
        assert "start_video_analysis" in next(line for line in host.stdout if json.loads(line).get("id") == 2), name
        host.stdin.close()
        host.wait(60)
