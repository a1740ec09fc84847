"""Who gets in. Every request goes to the test's own server on loopback, whatever its headers claim."""

import socket

import pytest

from psyco_numba import InputError
from psyco_numba.serve import create_app


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Host": "other.test"}, 403),
        ({"Host": "other.test", "Origin": "http://other.test", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "localhost.other.test"}, 403),
        ({"Host": "127.0.0.1.other.test"}, 403),
        ({"Host": "other.test@localhost"}, 403),
        ({"Origin": "https://other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),  # a proxy's word that its client is elsewhere
    ],
)
def test_without_a_token_only_this_machine_and_its_own_page_get_in(client, jpeg, headers, status):
    answer = client.post("/upscale?model=nearest", content=jpeg, headers=headers)
    assert answer.status_code == status
    assert "access-control-allow-origin" not in answer.headers


def test_another_site_may_link_to_the_page_but_not_frame_it(client):
    answer = client.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert answer.status_code == 200
    assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]


def test_a_token_guards_all_but_the_empty_page_and_health(serve, monkeypatch):
    monkeypatch.setenv("PSYCO_TOKEN", "sesame")
    client, right = serve(), {"Authorization": "Bearer sesame", "Host": "studio.test"}
    schema = client.get("/openapi.json", headers=right).json()
    routes = [(method, path) for path, methods in schema["paths"].items() for method in methods]
    assert [path for method, path in routes if client.request(method, path).status_code != 401] == ["/health"]
    assert [client.get(path).status_code for path in ("/", "/page/main.js")] == [200, 200]
    for wrong in ("Bearer sesam", "Bearer", "Basic sesame", "Bearer sésame".encode()):
        assert client.get("/about", headers={"Authorization": wrong}).status_code == 401
    assert client.get("/about", headers=right | {"Origin": "https://other.test"}).status_code == 403
    assert client.get("/about", headers=right | {"Origin": "https://studio.test"}).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "studio.test"])
def test_any_other_host_needs_a_token(psyco_cli, monkeypatch, host):
    monkeypatch.setenv("PSYCO_TOKEN", "")
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it went on to listen"))
    run = psyco_cli("serve", "--host", host)
    assert run.status == 2
    assert "needs a token" in run.err


def test_a_token_that_no_header_can_carry_is_refused():
    with pytest.raises(InputError, match="printable ASCII"):
        create_app(token="open sésame")
