"""The REST service, as a client meets it in a real server process."""

import json
import random
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.error import HTTPError

import httpx
import jsonschema
import pytest
from serving import serve
from synthetic import LABELS, UNEVEN, clear, collection

from taxopath import Classifier

SECRET = "a cure that nobody may hear of"
JSON = {"content-type": "application/json"}
LIMIT = 16_000_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rest") / "grants"
    Classifier(UNEVEN).fit(*collection(2500, signal=0.15)).save(folder)
    return folder


@pytest.fixture(scope="module")
def library(folder):
    return Classifier.load(folder)


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder, cwd=folder.parent) as server:
        yield server
        assert SECRET not in server.log
        assert "fault" not in server.log
        assert [file.name for file in folder.parent.iterdir()] == ["grants"]  # nothing needed the database


@pytest.fixture(scope="module")
def client(server):
    """Every reply of the service is checked against its OpenAPI description."""
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        spec = client.get("/openapi.json").json()

        def conforms(reply):
            if operation := spec["paths"].get(reply.url.path, {}).get(reply.request.method.lower()):
                described = operation["responses"]["4XX" if reply.is_client_error else str(reply.status_code)]
                schema = described["content"][reply.headers["content-type"]]["schema"]
                jsonschema.Draft202012Validator(schema | spec).validate(json.loads(reply.read()))

        client.event_hooks["response"].append(conforms)
        yield client


@pytest.fixture(scope="module")
def documents():
    plain, labels = collection(30, seed=1, signal=0.15)
    odd = [
        {"title": '<b onclick="x()">=1+1</b>\n"激光" \\ 🙂', "abstract": clear("B.2")},
        {"title": "", "abstract": None},
        {"title": clear("A"), "hint": "B"},
        {"title": "", "abstract": "we study " * 25_000 + (clear("C.1") + " ") * 50},
    ]
    rows = zip([*plain, *odd], [*labels, "B.1", "", "Z9", "A"], strict=True)
    return [{"id": f"{row:03}", "hint": "", **document, "chosen": code} for row, (document, code) in enumerate(rows)]


def classify(client, documents, **options):
    return client.post("/v1/classify", json={"documents": documents, **options})


def test_it_gives_each_document_its_code(client, library):
    reply = classify(client, [{"id": 7, "title": clear(label)} for label in LABELS]).json()
    assert reply["model_version"] == library.describe()["version"]
    assert [(answer["id"], answer["predicted"]) for answer in reply["answers"]] == [("7", code) for code in LABELS]
    assert classify(client, [clear("C.1")]).json()["answers"][0]["predicted_path"] == "Name C > Name C.1"
    assert classify(client, [], check="chosen", explain=True, levels=True, group_by=1).json()["answers"] == []


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hint": "C", "top_k": 20, "levels": True},
        {"precision": 0.8, "shorten": False},
        {"precision": 0.8, "group_by": 1, "hint": None},
        {"explain": True, "check": "chosen", "group_by": "2"},
    ],
)
def test_it_agrees_with_the_library(client, library, documents, options):
    own = {"hints" if name == "hint" else name: value for name, value in options.items()}
    assert classify(client, documents, **options).json()["answers"] == library.classify(documents, **own).to_dicts()


def test_it_agrees_with_the_command(client, folder, documents, tmp_path):
    (tmp_path / "new.jsonl").write_text("\n".join(map(json.dumps, documents)))
    options = {"top_k": 2, "precision": 0.8, "check": "chosen"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [sys.executable, "-m", "taxopath", "predict", "new.jsonl", "-m", folder, "-o", "out.jsonl", "--explain"]
    subprocess.run(command + flags, cwd=tmp_path, check=True, capture_output=True)
    written = [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()]
    assert classify(client, documents, explain=True, **options).json()["answers"] == written
    assert written[-1]["predicted"] == "C.1"  # which only the last words of 200 kB tell


def test_32_clients_each_get_their_own_answers(server, library, documents):
    def ask(row):
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60, verify=False) as own:
            return [classify(own, [documents[row]], precision=0.7, explain=True).json()["answers"] for _ in range(4)]

    expected = [[library.classify([one], precision=0.7, explain=True).to_dicts()] * 4 for one in documents[:32]]
    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(ask, range(32))) == expected


def test_it_describes_its_model_taxonomy_and_health(client, library):
    version = {"model_version": library.describe()["version"]}
    assert client.get("/v1/model").json() == {"model_name": "grants", **version, **library.describe()}
    assert client.get("/v1/taxonomy").json() == version | UNEVEN.describe()
    assert client.get("/v1/health").json() == {"status": "ok", "model_name": "grants", **version, "reload_error": None}


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"documents": [SECRET], "topk": 2}, 422, '"topk" is not an option'),
        ({"documents": [SECRET], SECRET: 2}, 422, '"…" is not an option'),
        ({"documents": SECRET}, 422, '"documents" should be a valid list'),
        ({"title": SECRET}, 422, '"documents" is missing'),
        ([{"title": SECRET}], 422, "The body should be a JSON object"),
        ({"documents": [SECRET], "explain": SECRET}, 422, '"explain" should be a valid boolean'),
        ({"documents": [SECRET], "top_k": 0}, 422, "top_k must be a whole number from 1 to 100"),
        ({"documents": [SECRET], "precision": 90}, 422, "between 0 and 1"),
        ({"documents": [SECRET], "group_by": 9}, 422, "a level from 1 to 4"),
        ({"documents": [{"title": SECRET, "hint": "B.9"}]}, 422, "B.9"),
        ({"documents": [{"title": SECRET}], "check": "code"}, 422, 'no column "code"'),
        ({"documents": [{"title": SECRET}, SECRET]}, 422, "documents[1] is of type str"),
        ({"documents": [{"name": SECRET}]}, 422, "the fields that /v1/model lists"),
        ({"documents": [{"title": SECRET, "story": SECRET * 9}]}, 422, "the fields that /v1/model lists"),
        ({"documents": [SECRET + "\ud800"]}, 422, "lone surrogate"),
        ({"documents": [{}] * 10_001}, 413, "10,000 documents"),
        ({"documents": [{str(key): 1} for key in range(201)]}, 413, "200 different keys"),
        (f'{{"documents": ["{SECRET}'.encode(), 400, "not JSON: Unterminated string starting at character 16"),
        (f'{{"documents": ["{SECRET}激"]}}'.encode("gbk"), 400, "UTF-8"),
        (b"[" * 100_000, 400, "deep nesting"),
        (b'{"documents": [{"title": ' + b"[" * 700 + b"]" * 700 + b"}]}", 422, "nested too deeply"),
        (b"", 422, "The body is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_without_being_quoted(client, body, status, words):
    reply = client.post("/v1/classify", content=body if isinstance(body, bytes) else json.dumps(body), headers=JSON)
    assert reply.status_code == status
    assert words in reply.json()["error"]
    assert SECRET not in reply.text


def test_other_mistakes_say_what_to_do(client):
    form = client.post("/v1/classify", data={"documents": SECRET})
    assert (form.status_code, "Content-Type: application/json" in form.json()["error"]) == (415, True)
    wrong = client.get("/v1/classify")
    assert (wrong.status_code, wrong.headers["allow"]) == (405, "POST")
    assert "/docs" in client.get("/classify", params={"text": SECRET}).json()["error"]


def test_no_json_causes_a_fault(client):
    rng = random.Random(0)
    values = [None, True, 0, 1, 2, -1, 0.5, 1e308, float("nan"), 10**30, "", " ", "B", "1", "²", "\0", "\ud800", "id"]
    values += [clear("A"), [], [1, "B", None], {}, {"name": [{}]}]
    keys = ["id", "title", "Title", "abstract", "text", "hint", "label", "_check", "_line", "", "\ud800", "^.*$", "*"]
    options = ["hint", "top_k", "precision", "shorten", "explain", "check", "group_by", "levels"]

    def some(names, most):
        return {name: rng.choice(values) for name in rng.sample(names, rng.randint(0, most))}

    statuses = set()
    for _ in range(400):
        documents = [{"title": clear("A")} | some(keys, 2) for _ in range(rng.randint(0, 2))]
        body = json.dumps({"documents": documents, **rng.choice([{}, {"check": rng.choice(keys)}, some(options, 2)])})
        statuses.add(client.post("/v1/classify", content=body, headers=JSON).status_code)
    assert statuses == {200, 422}


def test_the_size_limit_is_exact_and_stated(client):
    def body(size):
        return b'{"documents": []}'.ljust(size)

    assert client.post("/v1/classify", content=body(LIMIT), headers=JSON).status_code == 200
    for content in (body(LIMIT + 1), iter([body(LIMIT), b" " * 100_000])):  # the second goes in chunks
        reply = client.post("/v1/classify", content=content, headers=JSON)
        assert (reply.status_code, "limit of 16 MB" in reply.json()["error"]) == (413, True)
        assert classify(client, [clear("A")]).json()["answers"][0]["predicted"] == "A"


def test_a_client_that_sends_all_before_it_reads_still_learns_the_limit(server):
    request = urllib.request.Request(f"{server.url}/v1/classify", b" " * 2 * LIMIT, JSON)
    with pytest.raises(HTTPError) as refused:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    with refused.value as reply:
        assert (reply.code, b"16 MB" in reply.read()) == (413, True)


def test_an_upload_is_refused_before_it_is_sent_and_a_client_may_hang_up(server, client):
    for size, status in ((256_000_001, 413), (LIMIT + 1, None)):
        connection = HTTPConnection(server.url.removeprefix("http://"))
        connection.request("POST", "/v1/reviews?name=new.csv", headers={"content-length": str(size)})
        if status:
            reply = connection.getresponse()
            assert (reply.status, b"256 MB" in reply.read()) == (status, True)
        connection.close()
    assert client.post("/v1/reviews", content=b" " * (LIMIT + 1)).status_code == 422  # it has no name


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9999", "origin": "http://localhost:9999"}, 200),  # as through a tunnel
        ({"host": "[::1]"}, 200),
        ({"sec-fetch-site": "same-origin"}, 200),
        ({"host": "rebound.example", "origin": "http://rebound.example", "sec-fetch-site": "same-origin"}, 403),
        ({"host": "127.0.0.1.example"}, 403),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"}, 403),
    ],
)
def test_other_sites_can_neither_read_nor_write(client, headers, status):
    for reply in (
        client.get("/", headers=headers),
        client.post("/v1/classify", json={"documents": []}, headers=headers),
    ):
        assert reply.status_code == status
        assert not any(name.startswith("access-control") for name in reply.headers)
        assert reply.headers["content-security-policy"].startswith("default-src 'self';")
        assert reply.headers["x-content-type-options"] == "nosniff"


def test_another_site_may_link_to_it_but_not_send_a_form(client):
    headers = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert client.get("/docs", headers=headers).status_code == 200
    assert client.post("/v1/reviews", content=b"title\nx", headers=headers).status_code == 403
