"""`bench.run_experiment`"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, TINY, tiny_experiment

import bench

CALL = """
import bench
print("started")
runs = bench.run_experiment("tiny.yaml", "seeds=[0]", jobs=2)
print("statuses:", *runs["status"])
"""


@pytest.mark.slow
def test_a_dict_gives_what_its_file_does(finished):
    runs = bench.run_experiment(TINY | {"seeds": np.arange(1)}, "designs=[acgan]", out=Path("mine"))
    assert runs["fid"].tolist() == bench.load_results(finished)["fid"].tolist()[:1]
    assert Path("mine/report/index.html").exists()


def test_bad_input_is_a_value_error():
    with pytest.raises(ValueError, match="did you mean steps"):
        bench.run_experiment("digits_all", "train.stepz=1")
    with pytest.raises(ValueError, match=r"file\.py:Class"):
        bench.run_experiment(TINY | {"designs": [dict]})


@pytest.mark.slow
def test_a_script_needs_no_main_guard():
    tiny_experiment()
    Path("script.py").write_text(CALL)
    said = subprocess.check_output([sys.executable, "script.py"], env=os.environ | {"PYTHONPATH": str(ROOT)}, text=True)
    assert said.count("started\n") == 1 and "statuses: finished finished" in said


@pytest.mark.slow
def test_it_works_in_a_notebook_kernel():
    from jupyter_client.manager import start_new_kernel

    tiny_experiment()
    manager, client = start_new_kernel(kernel_name="python3", env=os.environ | {"PYTHONPATH": str(ROOT)})
    said = []
    try:
        for cell in (CALL, CALL.replace("[0]", "[0,1]")):
            reply = client.execute_interactive(cell, output_hook=lambda m: said.append(m["content"].get("text", "")))
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert "statuses: finished finished finished finished" in "".join(said)
