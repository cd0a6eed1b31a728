import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import measure, results
from benchmarks.report import page
from benchmarks.results import Figure, Quality, Result, Score


def score(seconds, accuracy=90):
    return Score(seconds, Quality(accuracy, 0.5))


def result(suite, case, *figures, failure=""):
    return Result(suite, case, "a machine", ["Python 3"], list(figures), failure)


def rendered(*results):
    return page.render(results, [(each.suite, each.case) for each in results])


def test_leads_and_gaps_are_against_the_fastest_peer():
    text = rendered(
        result(
            "training",
            "forest",
            Figure("forest", "a", score(1, 90), {"one": score(8, 92), "other": score(20, 50)}),
            Figure("forest", "b", score(2, 80), {"one": "not installed", "other": score(1, 80.5)}),
            Figure("forest", "c", score(2, 80), {"one": "not installed", "other": "too slow"}),
        )
    )
    assert "| forest | 2 tables | one, other | **2.00×** | 0.500× | -1.25 |  |" in text
    assert "| training | forest | b: 0.500× other; a: accuracy -2.0 points |" in text
    assert "Left out: one (not installed) in 2 figures; other (too slow) in 1 figure." in text


@pytest.mark.parametrize(
    ("peers", "verdict"),
    [
        ([score(2), score(8)], "4.00× | met"),
        ([score(2), score(2)], "2.00× | **missed**: too small a lead"),
        ([score(0.5), score(32)], "4.00× | **missed**: behind on table 0"),
        ([score(4, 90.5), score(4)], "4.00× | **missed**: accuracy -0.25 points"),
    ],
)
def test_a_lead_counts_only_at_equal_quality_and_with_no_table_behind(peers, verdict):
    figures = [Figure("forest", f"table {place}", score(1), {"peer": peer}) for place, peer in enumerate(peers)]
    assert f"| train a random forest | 3× | {verdict} |" in rendered(result("training", "forest", *figures))


def test_a_ceiling_is_judged_by_the_worst_case_and_a_floor_is_no_loss():
    uploads = [Figure(f"upload {cost}", "", Score(cost), {"Polars": Score(1)}, is_floor=True) for cost in (2, 4)]
    text = rendered(result("http", "upload", *uploads), result("http", "iris", Figure("iris", "", Score(0.25))))
    assert "| at most 3× | 4.00× | **missed** |" in text
    assert "| at most 1.00 s | 250 ms | met |" in text
    assert "Where Tallywood loses" not in text


def test_a_rerun_replaces_only_its_own_case_and_the_page_names_what_is_lacking(tmp_path):
    result("http", "iris", Figure("iris", "", Score(0.25))).save(tmp_path)
    result("http", "upload", Figure("upload", "", Score(7))).save(tmp_path)
    result("http", "upload", failure="no room").save(tmp_path)
    cases = [("http", "iris"), ("http", "upload"), ("soak", "soak")]
    text = page.render(results.saved(tmp_path, cases), cases)
    assert "| iris | 250 ms |" in text
    assert "7.00 s" not in text
    assert "**Failed:** `http --case upload`: no room" in text
    assert "**Not run:** 1 case of `soak`." in text


def test_the_closest_peer_gets_as_many_turns_as_tallywood():
    times = [[0.03, 0.02, 0.01, 0.02, 0.02], [0.06, 0.05, 0.05, 0.04, 0.05], [0.5, 0.001]]
    assert measure.race([iter(each).__next__ for each in times]) == [0.01, 0.04, 0.5]


def test_a_trial_on_generated_data_prints_its_page_and_leaves_the_published_one():
    root = Path(__file__).parents[1]
    published = (root / "docs/performance.md").read_text()
    options = "training --case flt --case voting --rows 300 --trees 2 --threads 1"
    command = [sys.executable, "-m", "benchmarks", *options.split()]
    printed = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout
    assert "| flt | 3 tables, 2 trees | scikit-learn | **" in printed
    assert "| voting | 3 tables, 2 trees | scikit-learn | **" in printed
    assert (root / "docs/performance.md").read_text() == published
