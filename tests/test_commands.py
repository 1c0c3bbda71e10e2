"""`python -m bench`, and what the commands say that they did."""

import shutil
import subprocess
import sys

from helpers import ROOT, run, tiny_experiment


def python(*words):
    done = subprocess.run([sys.executable, "-m", *map(str, words)], cwd=ROOT, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def test_it_lists_every_command_and_suggests_the_nearest():
    status, said, _ = python("bench")
    listed = {line.split()[0] for line in said.splitlines() if line.startswith("  ")}
    assert status == 0 and listed == {file.stem for file in ROOT.glob("bench/[a-z]*.py")}
    assert python("bench", "stats") == (2, "", "error: 'stats' is not a command; did you mean status?\n")


def test_a_subcommand_gives_the_modules_own_output_and_exit_status(finished):
    for folder in (finished, "absent"):
        assert python("bench", "status", folder) == python("bench.status", folder)


def test_rescoring_does_not_say_that_it_trained(finished, capsys):
    shutil.copytree(finished, "results/tiny")
    assert run(tiny_experiment(), "eval.samples=80", "seeds=[0]", "designs=[acgan]") == 0
    said = capsys.readouterr().err
    assert "acgan/seed-0: scored again" in said and "of training" not in said
