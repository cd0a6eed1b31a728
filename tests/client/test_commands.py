import csv
import io
import json
import os
import pty
import re
import shlex
import subprocess
from contextlib import suppress

import httpx
import pandas as pd
import pytest
from typer.testing import CliRunner
from xgboost import XGBClassifier

from app.cli import main
from app.cli.output import as_text
from tallywood import load
from tests.service.harness import COMMAND, FLOWER, as_csv, iris_csv

QUICK = ("-p", "n_estimators=5", "--evaluation", "none")
HOSTILE = "\x1b]0;owned\x07\x9b[bold]x[/]"


@pytest.fixture
def run(server):
    def invoke(*arguments, code=0, url=server.url, **options):
        result = CliRunner().invoke(
            main, list(map(str, arguments)), env={"TALLYWOOD_URL": url}, catch_exceptions=False, **options
        )
        assert result.exit_code == code, result.output
        return result

    return invoke


def test_a_dataset_is_read_again_with_other_options(run, name):
    made = json.loads(run("reread", "iris", name, "--read", "missing=setosa", "--json").stdout)
    assert (made["name"], made["columns"][-1]["missing"]) == (name, 50)


def test_a_version_that_is_held_back_is_shown_with_the_command_that_serves_it(run, name):
    train = ("train", "iris", "--target", "species", "--name", name, "-a", "online_forest", *QUICK)
    run(*train, "--ignore", "sepal_width")
    shown = run(*train).stdout
    assert re.search(f'Held back: .*"sepal_width".*\n.*tallywood promote {name} 2', shown)

    run("update", name, "iris", "--no-promote")
    assert re.findall("served|held back|not promoted", run("models", name).stdout) == [
        "served",
        "held back",
        "not promoted",
    ]
    run(*train, "--promote")
    assert re.search(rf"promoted +{name} +4 +1 +4", run("events", name, "--limit", 1).stdout)


def on_a_terminal(server, *arguments):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TALLYWOOD_URL": server.url, "TERM": "xterm", "COLUMNS": "200"}
    with subprocess.Popen([COMMAND, *arguments], env=environment, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
            while piece := screen.read(4096):
                shown += piece
    assert process.returncode == 0, shown
    return shown.decode()


@pytest.mark.slow
def test_two_commands_go_from_a_file_to_an_explained_prediction(server, iris_file, name):
    trained = on_a_terminal(server, "train", iris_file, "--target", "species")
    predicted = on_a_terminal(server, "predict", name, iris_file, "--explain", "--votes")

    assert all(text in trained for text in ("Uploading", "accuracy", "most on: petal_", f"tallywood predict {name}"))
    assert predicted.count(" for setosa") == 10
    assert all(text in predicted for text in ("petal_width = 0.2", "10 of 150 rows", "trained on these rows"))


def test_predictions_are_those_of_plain_http(run, api, iris_file):
    expected = api.post("/models/iris/predict", content=iris_csv(), headers={"Content-Type": "text/csv"}).json()
    rows = list(csv.DictReader(io.StringIO(run("predict", "iris", "-", input=iris_csv()).stdout)))

    assert json.loads(run("predict", "iris", iris_file, "--json").stdout) == expected
    assert [float(row["probability_virginica"]) for row in rows] == [
        each["probabilities"]["virginica"] for each in expected["predictions"]
    ]
    one = run("predict", "iris", "--row", json.dumps(FLOWER), "--votes", "--json")
    assert json.loads(one.stdout) == api.predict("iris", votes=True).json()


def test_a_csv_has_a_column_for_each_number_of_the_answer(run, tmp_path, name):
    def both(*words):
        (row,) = csv.DictReader(io.StringIO(run("predict", *words).stdout))
        return row, json.loads(run("predict", *words, "--json").stdout)["predictions"][0]

    row, answer = both("iris", "--row", json.dumps(FLOWER), "--votes", "--explain")
    assert {label: int(row[f"votes_{label}"]) for label in answer["votes"]["tally"]} == answer["votes"]["tally"]
    assert {column: float(row[f"contribution_{column}"]) for column in FLOWER} == answer["contributions"]
    assert (row["label"], float(row["baseline"])) == (answer["label"], answer["baseline"])

    (file := tmp_path / f"{name}.csv").write_bytes(as_csv(["x", "y"], [[x, x + x % 7 / 10] for x in range(60)]))
    run("train", file, "-t", "y", "-p", "n_estimators=5")
    row, answer = both(name, "--row", '{"x": 30}', "--interval", "0.8")
    assert [float(row[key]) for key in ("value", "low", "high")] == [answer["value"], *answer["interval"]]


@pytest.mark.slow
def test_data_drives_neither_the_terminal_nor_a_spreadsheet(run, server, tmp_path, name):
    (file := tmp_path / f"{name}.csv").write_bytes(as_csv([HOSTILE, "label"], [[HOSTILE, "=1+1"], ["b", "@x"]] * 5))
    shown = [
        run("upload", file).output,
        run("train", name, "-t", "label", *QUICK).output,
        run("train", name, "-t", HOSTILE + "?", code=1).output,
        on_a_terminal(server, "predict", name, file, "--explain", "--keep", HOSTILE),
    ]
    rows = list(csv.reader(io.StringIO(run("predict", name, file, "--keep", "label").stdout)))

    for text in shown:
        assert "[bold]x[/]" in text
        assert not any(escape in text for escape in ("\x1b]", "\x07", "\x9b"))
    assert [row[:2] for row in rows[:3]] == [["input_label", "label"], ["'=1+1", "'=1+1"], ["'@x", "'@x"]]


def test_options_reach_the_service_and_lists_show_the_outcome(run, tmp_path, name):
    options = ["--name", name, "-a", "random_forest", "--ignore", "sepal_width", "-p", "max_features=sqrt", *QUICK]
    job = run("train", "iris", "-t", "species", "--no-wait", *options).stdout.strip()

    assert "succeeded" in run("jobs", job, "--wait").stdout
    assert job in run("jobs", "--state", "succeeded").stdout
    version = json.loads(run("models", name, "1", "--json").stdout)
    assert (version["algorithm"], version["n_trees"], len(version["columns"])) == ("random_forest", 5, 3)
    assert name in run("models").stdout
    run("export", name, "-o", tmp_path / "model")
    assert list(load(tmp_path / "model").predict([FLOWER])) == ["setosa"]


def test_a_comparison_ends_in_its_verdict(run):
    candidates = [
        "-a",
        "random_forest n_estimators=1 max_depth=1",
        "-a",
        'voting estimators=["flt", "linear"] n_estimators=10',
    ]
    verdict = run("compare", "iris", "-t", "species", "--metric", "accuracy", *candidates).stdout
    assert "best mean accuracy" in verdict
    assert "significantly better than random_forest" in verdict


@pytest.mark.slow
def test_exit_codes_tell_failures_apart(run, api, proxy, name):
    proxy.meddle = lambda number, body, forward: httpx.Response(500)
    job = api.submit_slow(name)["id"]
    run("jobs", job, "--cancel")

    assert "no file" in run("train", "absent.csv", "-t", "y", code=1).stderr
    assert "absent.csv" in run("predict", "iris", "absent.csv", code=1).stderr
    assert "`tallywood models iris` lists" in run("models", "iris", "99", code=1).stderr
    assert '"species"' in run("train", "iris", "-t", "specis", code=1).stderr
    assert "NAME=VALUE" in run("train", "iris", "-t", "species", "-p", "deep", code=2).stderr
    assert run("jobs", job, "--wait", "--json", code=3).stdout == ""
    run("models", url=proxy.url, code=4)


def test_defaults_are_shown_as_they_would_be_typed(run):
    assert re.search(r"^max_features +1\.0 ", run("algorithms", "gradient_boosting").stdout, re.MULTILINE)
    assert '[{"algorithm": "random_forest"' in run("algorithms", "stacking").stdout


def test_predictions_never_replace_the_rows(run, iris_file):
    other_spelling = iris_file.parent / ".." / iris_file.parent.name / iris_file.name
    run("predict", "iris", iris_file, "--output", other_spelling, code=2)
    assert iris_file.read_bytes() == iris_csv()


def test_a_model_without_trees_gets_no_false_advice(run, iris_file):
    trained = run("train", iris_file, "-t", "species", "-a", "bagging", "-p", "estimator=linear", *QUICK)

    assert "relies most" not in trained.stdout
    run(*shlex.split(trained.stderr.partition("Next: tallywood")[2]))


@pytest.mark.parametrize(("value", "text"), [(9999.4, "9999"), (9999.7, "10,000"), (-12345.6, "-12,346")])
def test_numbers_of_everyday_size_have_no_exponent(value, text):
    assert as_text(value) == text


def test_another_librarys_file_is_imported_and_measured(run, name, iris_file, tmp_path):
    iris = pd.read_csv(iris_file)
    model = XGBClassifier(n_estimators=3, n_jobs=1).fit(iris[list(FLOWER)], iris.species.factorize()[0])
    model.save_model(tmp_path / "model.ubj")
    options = ("--classes", "setosa,versicolor,virginica", "--dataset", iris_file)
    shown = run("import", name, tmp_path / "model.ubj", *options).stdout
    assert 'xgboost, a classification of "species"' in shown
    assert "Scored on 150" in shown


def test_a_live_model_is_followed_from_its_log_to_a_new_dataset(run, api, name, tmp_path):
    api.train_quickly(name)
    api.train_quickly(name, promote=False)
    ids, species = [f"a/{number}.?" for number in range(6)], ["setosa", "virginica"] * 3
    (tmp_path / "rows.csv").write_bytes(as_csv(["order", *FLOWER], [[each, *FLOWER.values()] for each in ids]))
    (tmp_path / "told.csv").write_bytes(as_csv(["id", "actual"], zip(ids, species, strict=True)))

    assert "keeps rows. Entries stay for 7 days" in run("logging", name, "--keep", "rows", "--days", 7).stdout
    assert "Version 2 answers 100% of" in run("challenge", name, 2, "--share", 1).stdout
    predicted = run("predict", name, tmp_path / "rows.csv", "--id-column", "order", "--routing-key", "é").stdout
    assert [row["id"] for row in csv.DictReader(io.StringIO(predicted))] == ids
    assert "Received: 6" in run("outcomes", name, tmp_path / "told.csv").stdout
    assert re.search(r" 2 +setosa +virginica +order: a/1", run("log", name, ids[1]).stdout)
    assert re.search(r"all +2 +6 +6 +log_loss(?s:.*)It takes outcomes", run("performance", name).stdout)
    assert re.search(r"changes 0 of 6 answers(?s:.*)could be chance", run("replay", name, 2).stdout)
    run("log", name, ids[0], "--erase")
    run("log", name, "..", "--erase", code=1)
    assert f"Dataset {name}: 5 rows" in run("log-dataset", name, name).stdout
