import json
import threading
import urllib.error
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
import torch_fidelity
from helpers import command, digits, refusal, run, start, tiny_experiment
from test_scores import Images
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

import bench
from bench.config.settings import FeatureSpace
from bench.data.dataset import balanced_subset
from bench.evaluation.feature_weights import is_at_hand


def test_missing_inception_weights_stop_the_command_before_any_training(capsys, monkeypatch, tmp_path):
    def offline(*_, **__):
        raise urllib.error.URLError("offline")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr("bench.data.download.urlopen", offline)
    message = refusal(capsys, run(tiny_experiment(eval={"features": "inception"})))
    assert "eval.weights" in message and "eval.features=judge" in message and "offline" in message
    assert not Path("results").exists()


@pytest.fixture
def server(monkeypatch):
    """A local server. It refuses paths under /refusing, and stalls on the others, before or during its answer."""
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/refusing"):
                self.send_error(403)
                return
            if self.path.startswith("/halfway"):
                self.send_response(200)
                self.send_header("Content-Length", "1000")
                self.end_headers()
                self.wfile.write(bytes(500))
            over.wait()

        do_HEAD = do_GET

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{running.server_port}"
        over.set()
        running.shutdown()


@pytest.mark.parametrize(("path", "cause"), [("silent", "timed out"), ("halfway", "timed out"), ("refusing", "403")])
def test_a_failed_inception_download_ends_with_its_cause(path, cause, server, monkeypatch, capsys):
    monkeypatch.setenv("TORCH_HOME", "torch")
    monkeypatch.setenv("CGAN_BENCH_CACHE", "cache")
    monkeypatch.setattr("torch_fidelity.feature_extractor_inceptionv3.URL_INCEPTION_V3", f"{server}/{path}/w.pth")
    monkeypatch.setattr("bench.data.download.TIMEOUT", 0.2 if cause == "timed out" else 60)
    assert cause in refusal(capsys, run(tiny_experiment(eval={"features": "inception"})))
    assert not is_at_hand(FeatureSpace(name="inception"))  # a part of the file is not taken for the whole


@pytest.mark.slow
def test_a_failed_dinov2_download_ends_with_its_cause(server, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"{server}/refusing")
    monkeypatch.setenv("HF_HOME", "hub")
    monkeypatch.setenv("CGAN_BENCH_CACHE", "cache")
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    process = start("run", tiny_experiment(eval={"features": "dinov2"}))
    message = process.communicate()[0].splitlines()[-1]
    assert process.returncode == 2 and "403" in message and "eval.weights" in message


class RunsCode:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize("content", [{"weight": torch.zeros(1)}, RunsCode()], ids=["other weights", "a pickle"])
def test_a_file_of_something_else_is_refused_and_never_run(content, capsys):
    torch.save(content, "weights.pth")
    experiment = tiny_experiment(eval={"features": "inception", "weights": "weights.pth"})
    assert "does not hold inception weights" in refusal(capsys, run(experiment))
    assert not Path("ran").exists()


def random_inception_weights(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch, "load", lambda *_, **__: {})
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_, **__: None)
        network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], "unread")
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)  # which keeps the features from fading to nothing
    torch.save(network.state_dict(), "random.pth")
    return "random.pth"


@pytest.mark.slow
def test_fid_and_is_equal_torch_fidelitys_through_the_inception_architecture(monkeypatch, capsys):
    weights, data = random_inception_weights(monkeypatch), digits()
    chosen = [np.flatnonzero(data.test.labels == label)[rank] for rank in range(2) for label in range(10)]
    fakes = 255 - data.test.images[chosen]
    np.savez("fakes.npz", images=fakes, labels=data.test.labels[chosen])
    # The network is too slow for the 100 images that the Inception Score needs.
    monkeypatch.setattr("bench.pipeline.score_images._require_enough", lambda *_: None)
    settings = {"features": "inception", "weights": weights, "real_samples": 20, "metrics": ["fid", "is"]}
    assert command("score", tiny_experiment(eval=settings), "--images", "fakes.npz") == 0
    ours = json.loads(capsys.readouterr().out)
    theirs = torch_fidelity.calculate_metrics(
        input1=Images(fakes),
        input2=Images(data.train.images[balanced_subset(data.train.labels, 20)]),
        feature_extractor_weights_path=weights,
        isc_splits=1,
        **dict.fromkeys(["fid", "isc"], True),
        **dict.fromkeys(["cuda", "cache", "verbose"], False),
    )
    assert ours["fid"] > 1
    assert ours["fid"] == pytest.approx(theirs["frechet_inception_distance"], rel=1e-4)
    assert ours["inception_score"] == pytest.approx(theirs["inception_score_mean"], rel=1e-4)
    assert ours["headings"]["fid"] == "FID (unverified Inception)"


@pytest.mark.slow
def test_a_run_scored_by_the_real_dinov2_small():
    settings = {"features": "dinov2", "samples": 20, "real_samples": 20, "every": 6}
    assert run(tiny_experiment(designs=["projection"], seeds=[0], eval=settings)) == 0
    [evaluation] = (json.loads(file.read_text()) for file in Path("results/tiny/evaluations").iterdir())
    assert evaluation["protocol"]["dimensions"] == 384
    assert evaluation["real"]["fid"] < bench.load_results("results/tiny")["fid"].item()  # six steps fool nobody
    assert "FID (DINOv2-small)" in Path("results/tiny/report/table.md").read_text()
