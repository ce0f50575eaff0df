"""Starting and stopping, the access token, and what a fault or a browser gets to see."""

import asyncio
import os
import shutil
import signal
import socket
import sys
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import pytest
from serving import serve
from synthetic import ROOT

from taxopath import Classifier, cli
from taxopath.server.app import create_app
from taxopath.server.models import Serving

MODEL = ROOT / "tests" / "models" / "format-1"
TOKEN = "correct:horse-battery-staple"
SECRET = "a cure that nobody may hear of"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    file = tmp_path_factory.mktemp("token") / "token"
    file.write_text(TOKEN + "\r\n", encoding="utf-8-sig")  # as Notepad saves it
    with serve(None, "--token-file", file) as server:
        yield server
        assert TOKEN not in server.log


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def refusal(monkeypatch, capsys, tmp_path):
    def refusal(*options):
        monkeypatch.setattr(sys, "argv", ["taxopath", "serve", "--port", "0", *map(str, options)])
        with pytest.raises(SystemExit, match="1"):
            cli._run()
        return capsys.readouterr().err

    logger = cli.logging.getLogger("taxopath")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logger, name, getattr(logger, name))
    monkeypatch.delenv("TAXOPATH_TOKEN", raising=False)
    monkeypatch.chdir(tmp_path)
    return refusal


def test_it_refuses_to_start_unsafely(refusal, monkeypatch):
    assert "needs an access token" in refusal("--host", "0.0.0.0")
    assert "inside the model's folder" in refusal("-m", ".")
    assert "inside the model's folder" in refusal("-m", MODEL, "--database", MODEL / ".." / MODEL.name / "x.sqlite")
    assert "its folder does not exist" in refusal("--database", "absent/x.sqlite")
    assert "absent: No such file" in refusal("--token-file", "absent")
    for weak in ("", "hunter2"):
        monkeypatch.setenv("TAXOPATH_TOKEN", weak)
        assert "TAXOPATH_TOKEN: an access token is 16 to" in (said := refusal())
        assert "hunter2" not in said


def test_a_port_in_use_is_named(refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in refusal("--port", port)


def post_in_process(tmp_path, body, patch=lambda: None):
    app = create_app(Serving(MODEL), tmp_path / "reviews.sqlite")
    patch()

    async def post():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await client.post("http://localhost/v1/classify", json=body)

    return asyncio.run(post())


@pytest.mark.parametrize("kind", [KeyError, type("PanicException", (BaseException,), {})])
def test_a_fault_gives_no_text_away(tmp_path, monkeypatch, caplog, kind):
    def fail(self, documents, **options):
        raise kind(documents[0])

    reply = post_in_process(
        tmp_path, {"documents": [SECRET]}, lambda: monkeypatch.setattr(Classifier, "classify", fail)
    )
    assert (reply.status_code, "has a fault" in reply.json()["error"]) == (500, True)
    assert f"{kind.__name__} at {__file__}" in caplog.text
    assert SECRET not in reply.text + caplog.text


def test_no_telemetry_is_recorded_even_where_it_is_set_up(tmp_path, monkeypatch):
    asked = []
    for name in ("trace.get_tracer_provider", "metrics.get_meter_provider"):
        monkeypatch.setattr(f"opentelemetry.{name}", lambda: asked.append(1))
    monkeypatch.setenv("FASTAPI_OTEL_AUTO_CONFIGURE", "true")
    assert post_in_process(tmp_path, {"documents": SECRET}).status_code == 422
    assert not asked


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_it_serves_a_network_with_a_token_and_ctrl_c_does_not_wait_for_a_stalled_client():
    with serve(MODEL, "--host", "0.0.0.0", env={"TAXOPATH_TOKEN": TOKEN}) as server:
        connection = HTTPConnection("127.0.0.1", int(server.url.rpartition(":")[2]))
        headers = {"authorization": f"Bearer {TOKEN}", "host": "office.example"}
        connection.request("GET", "/v1/health", headers=headers)
        assert b'"ok"' in connection.getresponse().read()
        connection.request("POST", "/v1/classify", b"{", headers | {"content-length": "99", "expect": "100-continue"})
        assert b"100 Continue" in connection.sock.recv(100)
        server.process.send_signal(signal.SIGINT)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
        connection.close()
        assert [line.split()[0] for line in server.log.splitlines() if "Compiling" not in line] == [
            "Warning:",
            "Serving",
        ]


def test_every_address_needs_the_token(server):
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        for path in ("/", "/docs", "/openapi.json", "/reference/page.js", "/v1/health", "/v1/reviews", "/absent"):
            assert client.get(path).status_code == 401
        for wrong in ("Bearer", f"Bearer {TOKEN}x", TOKEN, "Basic é".encode(), "Basic abc", "Bearer é".encode()):
            reply = client.get("/v1/health", headers={"authorization": wrong})
            assert (reply.status_code, "as the password" in reply.json()["error"]) == (401, True)
        assert client.get("/v1/health", auth=("", TOKEN)).json()["model_name"] == "built-in"
        spec = client.get("/openapi.json", headers={"authorization": f"bearer {TOKEN}"}).json()
        assert spec["paths"]["/v1/classify"]["post"]["security"] == [{"HTTPBearer": []}]
        assert client.get("/", auth=("", TOKEN), headers={"origin": "http://other.example"}).status_code == 403


def test_a_browser_signs_in_and_tries_the_reference_page(server, browser):
    page, addresses, errors = browser.new_page(http_credentials={"username": "any", "password": TOKEN}), [], []
    page.on("request", lambda request: addresses.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(f"{server.url}/docs")
    page.get_by_label("Body").first.fill('{"documents": ["<img src=x> Gravitational waves from black holes"]}')
    page.get_by_role("button", name="Send").first.click()
    shown = page.locator("pre", has_text="model_version").inner_text()
    assert '"title": "<img src=x> Gravitational' in shown
    assert '"predicted": "MPS.' in shown
    assert page.get_by_role("cell", name="group_by", exact=True).first.is_visible()
    assert not errors
    assert all(address.startswith(server.url) for address in addresses)


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


def test_another_page_in_a_signed_in_browser_gets_nothing(server, browser):
    page = browser.new_page(http_credentials={"username": "any", "password": TOKEN})
    assert page.goto(f"{server.url}/v1/health").status == 200
    with ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as other:
        Thread(target=other.serve_forever, args=[0.01]).start()
        try:
            page.goto(f"http://127.0.0.1:{other.server_port}")
        finally:
            other.shutdown()
    read = "url => fetch(url, {credentials: 'include'}).then(() => 'read', () => 'refused')"
    assert page.evaluate(read, f"{server.url}/v1/model") == "refused"
    page.set_content(f'<form method="post" action="{server.url}/v1/reviews"><button>Send</button></form>')
    with page.expect_response("**/v1/reviews") as sent:
        page.click("button")
    assert sent.value.status == 403
