import subprocess
import sys
from pathlib import Path

from benchmarks import measure, report
from benchmarks.measure import Quality, Result


def test_ratios_and_gaps_are_against_the_fastest_peer(capsys):
    def result(seconds, accuracy):
        return Result(seconds, Quality(accuracy, 0.5))

    laps = [
        report.Lap("a", result(1, 90), [result(8, 91), result(20, 50)]),
        report.Lap("b", result(2, 80), ["not installed", result(1, 80.5)]),
        report.Lap("c", result(2, 80), ["not installed", "skipped (slow)"]),
    ]
    report.speeds("Title", "", ["ours", "one", "other"], laps)
    printed = capsys.readouterr().out
    assert "geometric mean **2.00×**, worst 0.50× (b); accuracy -0.75 points (worst -1.00, a)" in printed
    assert "| not installed | skipped (slow) | no peer |" in printed


def test_the_closest_peer_gets_as_many_turns_as_tallywood():
    times = [[0.03, 0.02, 0.01, 0.02, 0.02], [0.06, 0.05, 0.05, 0.04, 0.05], [0.5, 0.001]]
    assert measure.race([iter(each).__next__ for each in times]) == [0.01, 0.04, 0.5]


def test_the_command_runs_on_generated_data():
    options = "training --case flt --rows 300 --trees 2 --threads 1"
    command = [sys.executable, "-m", "benchmarks", *options.split()]
    printed = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=True).stdout
    rows = [line for line in printed.splitlines() if line.startswith("| generated_")]
    assert len(rows) == 3
    assert all(row.endswith("× |") for row in rows)
