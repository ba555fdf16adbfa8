import http.client
from urllib.parse import urlsplit

import pytest

from wasmc.base.errors import WasmcError
from wasmc.runner.server import Server


@pytest.fixture
def server(tmp_path):
    (tmp_path / "site" / "a b").mkdir(parents=True)
    for name in ("outside.txt", "site/.hidden", "site/m.wasm", "site/a b/index.html"):
        (tmp_path / name).write_text(name)
    with Server(tmp_path / "site") as server:
        yield server


def get(server, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    result = response.status, response.headers, response.read()
    connection.close()
    return result


def test_a_file_has_its_type_and_isolation(server):
    status, headers, body = get(server, "/m.wasm?v=1")
    assert (status, body, headers["Content-Type"]) == (200, b"site/m.wasm", "application/wasm")
    assert headers["Cross-Origin-Opener-Policy"] == "same-origin"
    assert headers["Cross-Origin-Embedder-Policy"] == "require-corp"


def test_a_folder_gives_its_index(server):
    assert get(server, "/a%20b")[1]["Location"] == "./a%20b/"
    assert get(server, "/a%20b/")[2] == b"site/a b/index.html"


@pytest.mark.parametrize("path", ["/absent", "/../outside.txt", "/%2e%2e/outside.txt", "/.hidden", "/%00"])
def test_nothing_else_is_served(server, path):
    assert get(server, path)[0] == 404


def test_another_host_name_is_refused(server):
    assert get(server, "/m.wasm", Host="other.invalid")[0] == 403


def test_a_port_in_use_is_named(server, tmp_path):
    with pytest.raises(WasmcError, match="Choose another port"):
        Server(tmp_path, port=urlsplit(server.url).port)
