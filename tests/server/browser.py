"""The panel in real Chromium, and by plain HTTP."""

import contextlib
import http.client
import os
import re
import shutil
import ssl
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import expect, sync_playwright
from support import TOOLS

PASSWORD = "correct horse 电池"
WIDTHS = {"desktop": (1280, 860), "phone": (375, 740)}
# So that it can reach nothing but the panel.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {}"
expect.set_options(timeout=120_000)


def claim_code(box):
    return box.run("panel").split()[-1]


class Browser:
    """`SCREENSHOTS` names a folder for a picture of each page that is inspected."""

    def __init__(self, page, origin):
        self.page, self.origin, self.errors = page, origin, []
        page.set_default_timeout(120_000)
        page.on("console", lambda message: self.errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: request.url.startswith((origin, "data:")) or self.errors.append(request.url))

    def open(self, path):
        self.page.goto(self.origin + path)

    def fill(self, **fields):
        for name, text in fields.items():
            self.page.fill(f"#{name}", text)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def sees(self, text):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()

    def claim(self, box):
        self.open("/")
        self.fill(code=claim_code(box), password=PASSWORD, again=PASSWORD)
        self.press("Claim")
        self.page.wait_for_url("**/connect")

    def inspect(self, name):
        """At both widths, one light and one dark."""
        self.page.wait_for_load_state()
        self.page.evaluate((TOOLS / "clients/node_modules/axe-core/axe.min.js").read_text())
        for (kind, (width, height)), scheme in zip(reversed(WIDTHS.items()), ("dark", "light"), strict=True):
            self.page.set_viewport_size({"width": width, "height": height})
            self.page.emulate_media(color_scheme=scheme)
            violations = self.page.evaluate("axe.run({preload: false})")["violations"]
            assert [(each["id"], each["nodes"][0]["html"]) for each in violations] == [], (name, kind)
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width, (name, kind)
            if folder := os.environ.get("SCREENSHOTS"):
                self.page.screenshot(path=Path(folder) / f"{name}-{kind}.png", full_page=True, caret="initial")


@contextlib.contextmanager
def chromium(origin, locale="en-GB"):
    with sync_playwright() as playwright:
        offline = OFFLINE.format(urlsplit(origin).hostname)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[offline])
        context = browser.new_context(locale=locale, ignore_https_errors=True, permissions=["clipboard-read", "clipboard-write"])
        yield (ours := Browser(context.new_page(), origin))
        assert ours.errors == []


class Http:
    def __init__(self, box, is_lan=False):
        port = box.port("the panel is at" if is_lan else "The panel is at")
        self.box, self.port, self.is_lan, self.cookie, self.csrf = box, port, is_lan, "", ""
        self.origin = f"{'https' if is_lan else 'http'}://127.0.0.1:{port}"

    def connect(self):
        if self.is_lan:
            context = ssl.create_default_context(cafile=self.box.data / "lan-ca.pem")
            return http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=120)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def headers(self, **changes):
        headers = {"Origin": self.origin, "Cookie": self.cookie} | {
            name.replace("_", "-"): value for name, value in changes.items()
        }
        return {name: value for name, value in headers.items() if value is not None}

    def send(self, method, path, body=None, **headers):
        """The response, with `body` and `text`."""
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body, self.headers(**headers))
            response = connection.getresponse()
            response.body = response.read()
            response.text = response.body.decode(errors="replace")
            return response

    def get(self, path, **headers):
        return self.send("GET", path, **headers)

    def post(self, path, **fields):
        return self.send("POST", path, urlencode({"csrf": self.csrf} | fields))

    def put(self, path, body, **fields):
        return self.send("PUT", f"{path}?{urlencode(fields)}", body, x_csrf=self.csrf)

    def keep_session(self, response):
        self.cookie = response.headers["Set-Cookie"].split(";")[0]
        self.csrf = re.search(r'name="csrf" content="(\w+)"', self.get("/").text)[1]
        return self

    def claim(self):
        return self.keep_session(self.post("/claim", code=claim_code(self.box), password=PASSWORD, again=PASSWORD))

    def sign_in(self, password=PASSWORD):
        return self.keep_session(self.post("/login", password=password))
