import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.console.looking import enter_row, press, region
from tests.needs import require_curl
from tests.service.harness import FLOWER, Terminal, iris_csv

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def started(new_deployment):
    with new_deployment(auth=None) as deployment:
        server = deployment.serve(kind=Terminal)
        (server.console, server.docs), _ = server.await_welcome()
        server.key = deployment.admin_key
        api = server.client(server.key)
        api.upload("iris", iris_csv()).raise_for_status()
        api.train_quickly("iris")
        yield server


def list_models_in_the_docs(page):
    operation = page.locator("#operations-Models-list_models")
    operation.locator(".opblock-summary-control").click()
    with page.expect_response("**/api/v1/models*") as answer:
        operation.get_by_role("button", name="Execute").click()
    return answer.value.status


def test_the_printed_link_signs_the_console_in_and_leaves_no_key_in_sight(page, started):
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(started.console)
    expect(page.get_by_role("main")).to_contain_text("iris")
    assert not any(started.key in text for text in [page.url, page.content(), started.log, *addresses])

    page.get_by_role("link", name="API", exact=True).click()
    assert list_models_in_the_docs(page) == 200


def test_the_link_also_works_when_pasted_over_the_prompt(page, started):
    page.goto(started.url)
    expect(page.get_by_role("dialog")).to_contain_text("admin.key")
    page.goto(started.console)
    expect(page.get_by_role("main")).to_contain_text("iris")
    expect(page.get_by_role("dialog")).to_be_hidden()


@pytest.mark.parametrize("signed", [True, False])
def test_the_printed_link_signs_the_docs_in(page, started, signed):
    page.goto(started.docs if signed else f"{started.url}/docs")
    assert list_models_in_the_docs(page) == (200 if signed else 401)
    assert started.key not in page.url


def test_a_copied_command_runs_as_pasted(page, started):
    require_curl()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(started.console)
    page.goto(f"{started.url}/#/models/iris")
    enter_row(page, FLOWER)
    expect(region(page, "Prediction").locator(".figure")).to_have_text("setosa")
    page.get_by_text("Ask for this from code").click()
    press(page, "Copy, with my key")

    answer = subprocess.check_output(["sh", "-c", page.evaluate("navigator.clipboard.readText()")])
    assert json.loads(answer)["predictions"][0]["label"] == "setosa"
    assert started.key not in page.content()
