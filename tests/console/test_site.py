import pytest

from tests.service.harness import problem

ELSEWHERE = {"X-Forwarded-For": "203.0.113.7"}


@pytest.mark.parametrize(("path", "kind"), [("/", "text/html"), ("/console/main.js", "text/javascript")])
def test_files_are_open_to_callers_that_the_api_refuses(server, api, path, kind):
    response = api.get(server.url + path, headers=ELSEWHERE)
    assert response.headers["content-type"].startswith(kind)
    assert "default-src 'none'" in response.headers["content-security-policy"]
    problem(api.get("/models", headers=ELSEWHERE), 403)


def test_an_unchanged_file_is_not_sent_again(server, api):
    tag = api.get(f"{server.url}/").headers["etag"]
    assert api.get(f"{server.url}/", headers={"If-None-Match": tag}).status_code == 304


@pytest.mark.parametrize("path", ["/console/absent.js", "/console/%2e%2e/site.py", "/console/lib"])
def test_nothing_else_is_served(server, api, path):
    problem(api.get(server.url + path), 404)
