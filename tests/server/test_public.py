"""The public listener, with the real oidc-provider and Pebble."""

import base64
import hmac
import json
import shutil
import socket
import ssl
import subprocess
import time
import urllib.request
from urllib.parse import urlencode

import pytest
from support import ERAS, LIST, eventually, free_port, https, make_certificate

METADATA = "/.well-known/oauth-protected-resource"


def fetch(url, data=None, headers=None, ca=None):
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca))
    with urllib.request.build_opener(*handlers).open(urllib.request.Request(url, data, headers or {})) as response:
        return response.read()


def encoded(value):
    return base64.urlsafe_b64encode(value if isinstance(value, bytes) else json.dumps(value).encode()).decode().rstrip("=")


class Provider:
    def __init__(self, box, resource, port=0):
        self.process, self.resource = box.node("provider.js", port, stderr=subprocess.DEVNULL), resource
        self.issuer = next(line.strip() for line in self.process.stdout if line.startswith("http"))
        self.port = int(self.issuer.rsplit(":", 1)[1])

    def token(self, client="owner", scope="video:read", resource=None, format="jwt", **claims):
        form = urlencode({"grant_type": "client_credentials", "scope": scope, "resource": resource or self.resource})
        headers = {
            "Authorization": "Basic " + base64.b64encode(f"{client}:secret".encode()).decode(),
            "X-Format": format,
            "X-Claims": json.dumps(claims),
        }
        return json.loads(fetch(f"{self.issuer}/token", form.encode(), headers))["access_token"]

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def provider(box):
    box.public_port = free_port()
    provider = Provider(box, f"https://localhost:{box.public_port}/mcp")
    box.ca, box.certificate = make_certificate(box.folder, "owner")
    box.configure(
        public_url=f"https://localhost:{box.public_port}",
        public_listen=f"127.0.0.1:{box.public_port}",
        public_certificate=box.certificate,
        oidc_issuer=provider.issuer,
        oidc_subjects=["owner", "partner"],
    )
    box.ask = lambda *arguments, **options: https(box.public_port, box.ca, *arguments, **options)
    return provider


def test_it_does_not_start_unless_its_callers_can_be_checked(box, provider):
    whole = box.settings
    for change, advice in [
        ({"oidc_issuer": None}, "without oidc_issuer"),
        ({"oidc_issuer": "http://id.example.com"}, "https://"),
        ({"oidc_subjects": []}, "without oidc_subjects"),
        ({"public_url": None}, "without public_url"),
        ({"public_url": "http://localhost"}, "must be like https://"),
        ({"public_certificate": None}, "public_certificate or acme_directory"),
        ({"public_key": box.folder / "owner-key.pem"}, "certificate cannot be used"),
    ]:
        box.configure(**dict.fromkeys(box.settings) | whole | change)
        assert advice in box.run("serve", status=1)


def test_it_serves_its_metadata_and_mcp_to_a_good_token_and_nothing_else(box, provider):
    box.serve()
    for path in (METADATA, METADATA + "/mcp"):
        assert box.ask(path=path, Host="localhost:1")[2] == {
            "resource": provider.resource,
            "authorization_servers": [provider.issuer],
            "scopes_supported": ["video:read"],
            "bearer_methods_supported": ["header"],
        }
    status, headers, _ = box.ask(LIST)
    challenge = f'Bearer resource_metadata="https://localhost:{box.public_port}{METADATA}/mcp", scope="video:read"'
    assert (status, headers["WWW-Authenticate"]) == (401, challenge)
    token = provider.token()
    for era in ERAS:
        calls = [["start_video_analysis", {"url": "2.mp4"}], ["workspace", {"source": "/etc/hostname"}]]
        analysed, outside = box.client(era, provider.resource, *calls, MCP_TOKEN=token, NODE_EXTRA_CA_CERTS=str(box.ca))
        assert "Covered:" in analysed["content"][1]["text"] and "not_in_library" in outside["content"][0]["text"]
    assert [box.ask(token=token, path=path)[0] for path in ("/", "/healthz", "/readyz")] == [404] * 3
    assert box.ask(LIST, path=f"/mcp?access_token={token}")[0] == 401 and box.ask(LIST, token, Host="other.example")[0] == 421
    assert box.ask(LIST, token, Content_Length=str(5 << 20))[0] == 413 and token not in box.log()
    assert {check["outcome"] for name, check in box.checks().items() if name.startswith("Public")} == {"passed"}

    # The owner's own tool has renewed the certificate.
    box.ca, renewed = make_certificate(box.folder, "renewed")
    renewed.rename(box.certificate)
    eventually(
        lambda: (
            subprocess.run(
                ["openssl", "s_client", "-verify_return_error", "-CAfile", box.ca, "-connect", f"127.0.0.1:{box.public_port}"],
                input=b"",
                capture_output=True,
            ).returncode
            == 0
        )
    )


def test_every_part_of_a_token_is_checked_and_the_owner_is_told_which_failed(box, provider):
    box.serve()
    good, now = provider.token(), int(time.time())
    header, claims, signature = good.split(".")
    kid = json.loads(base64.urlsafe_b64decode(header + "=="))["kid"]
    symmetric = f"{encoded({'alg': 'HS256', 'kid': kid})}.{claims}"
    symmetric += "." + encoded(hmac.digest(fetch(f"{provider.issuer}/jwks"), symmetric.encode(), "sha256"))
    for token in [
        good,
        provider.token("partner", "video:other video:read"),
        provider.token(exp=now - 20),
        provider.token(aud=["x", provider.resource]),
        provider.token(scope="video:other", scp=["video:read"]),
    ]:
        assert box.ask(LIST, token)[0] == 200
    for token, status, error, why in [
        (provider.token(resource="https://other.example/mcp"), 401, "invalid_token", "audience"),
        (provider.token(iss=provider.issuer + "/"), 401, "invalid_token", "issuer"),
        (provider.token(iss=[provider.issuer]), 401, "invalid_token", "issuer"),
        (provider.token(exp=now - 120), 401, "invalid_token", "expired"),
        (provider.token(exp=None), 401, "invalid_token", "exp"),
        (provider.token(nbf=now + 300), 401, "invalid_token", "not valid yet"),
        (provider.token(format="opaque"), 401, "invalid_token", "opaque"),
        (f"{encoded({'alg': 'none', 'kid': kid})}.{claims}.", 401, "invalid_token", "not a signed JWT"),
        (symmetric, 401, "invalid_token", "public key"),
        (f"{header}.{provider.token('partner').split('.')[1]}.{signature}", 401, "invalid_token", "signature"),
        (provider.token(scope="video:other"), 403, "insufficient_scope", "video:read"),
        (provider.token("stranger"), 403, None, '"stranger", is not in oidc_subjects'),
    ]:
        answered, headers, _ = box.ask(LIST, token)
        assert answered == status and (error is None or f'error="{error}"' in headers["WWW-Authenticate"]), why
        assert why in box.checks()["Public callers"]["detail"]


def test_keys_follow_a_rotation_outlast_an_outage_and_are_not_fetched_on_demand(box, provider):
    box.serve()
    old = provider.token()
    assert box.ask(LIST, old)[0] == 200
    provider.stop()
    assert box.ask(LIST, old)[0] == 200
    provider = Provider(box, provider.resource, provider.port)
    assert [box.ask(LIST, token)[0] for token in (provider.token(), old)] == [200, 401]
    impostor = Provider(box, provider.resource)
    _, claims, signature = impostor.token(iss=provider.issuer).split(".")
    for number in range(5):
        header = encoded({"alg": "RS256", "kid": str(number), "jku": f"{impostor.issuer}/jwks"})
        assert box.ask(LIST, f"{header}.{claims}.{signature}")[0] == 401
    assert [fetch(f"{each.issuer}/key-fetches") for each in (provider, impostor)] == [b"1", b"0"]

    token = provider.token()
    provider.stop()
    box.stop()
    box.serve()
    assert box.ask(LIST, token)[0] == 503 and box.checks()["Public provider"]["outcome"] == "failed"
    provider = Provider(box, provider.resource, provider.port)
    eventually(lambda: box.ask(LIST, provider.token())[0] == 200 or time.sleep(0.5))


def start_pebble(box, seconds_valid, checked_port):
    """Its name server sends every name to loopback. Returns the settings that use it, and the root that it issues under."""
    api, management, names = free_port(), free_port(), f"127.0.0.1:{free_port()}"
    ca, certificate = make_certificate(box.folder, f"pebble{api}")
    config = {
        "listenAddress": f"127.0.0.1:{api}",
        "managementListenAddress": f"127.0.0.1:{management}",
        "httpPort": free_port(),
        "tlsPort": checked_port,
        "certificate": str(certificate),
        "privateKey": str(certificate),
        "certificateValidityPeriod": seconds_valid,
    }
    (box.folder / f"{api}.json").write_text(json.dumps({"pebble": config}))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    box.spawn(
        [
            "pebble-challtestsrv",
            "-dns01",
            names,
            "-management",
            f"127.0.0.1:{free_port()}",
            "-defaultIPv6",
            "",
            "-http01",
            "",
            "-https01",
            "",
            "-tlsalpn01",
            "",
        ],
        **quiet,
    )
    box.spawn(
        [shutil.which("pebble"), "-config", box.folder / f"{api}.json", "-dnsserver", names],
        env={"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_AUTHZREUSE": "0", "PEBBLE_WFE_NONCEREJECT": "0"},
        **quiet,
    )

    def root():
        try:
            return fetch(f"https://localhost:{api}/dir", ca=ca) and fetch(f"https://localhost:{management}/roots/0", ca=ca)
        except OSError:
            return None

    (box.folder / f"root{api}.pem").write_bytes(eventually(root))
    settings = {
        "public_certificate": None,
        "acme_directory": f"https://localhost:{api}/dir",
        "extra_ca": ca,
        "acme_email": "me@example.com",
    }
    return settings, box.folder / f"root{api}.pem"


def test_a_certificate_comes_from_acme_is_renewed_and_outlasts_a_restart(box, provider):
    def served():
        return ssl.get_server_certificate(("127.0.0.1", box.public_port))

    # Held without listening, so that no other test's server can answer there.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings, _ = start_pebble(box, 3600, closed.getsockname()[1])
        box.configure(**settings)
        box.serve()
        eventually(lambda: "gave no certificate" in box.log())
        assert "could not reach this machine" in box.checks()["Public certificate"]["detail"]
    box.stop()

    settings, box.ca = start_pebble(box, 15, box.public_port)
    box.configure(**settings)
    box.serve()
    eventually(lambda: box.checks()["Public certificate"]["outcome"] == "passed")
    first = served()
    eventually(lambda: served() != first or time.sleep(0.2))
    assert box.ask(LIST, provider.token())[0] == 200
    box.stop()

    settings, box.ca = start_pebble(box, 3600, box.public_port)
    box.configure(**settings)
    box.serve()
    eventually(lambda: box.checks()["Public certificate"]["outcome"] == "passed")
    kept = served()
    box.stop()
    box.serve()
    assert served() == kept and box.ask(LIST, provider.token())[0] == 200
