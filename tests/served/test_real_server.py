"""SmolVLM behind a real `transformers serve` writes a test split, and judges a round."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests
from huggingface_hub import snapshot_download

import stepweave


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The model's name on the server. It reads a photo as one tile, where 17 would take half a minute."""
    try:
        source = snapshot_download(
            "HuggingFaceTB/SmolVLM-256M-Instruct", ignore_patterns=["onnx/*", "*.md", ".*"]
        )
    except OSError:
        pytest.skip("needs the Hugging Face hub")
    (model := tmp_path / "smolvlm").mkdir()
    for file in Path(source).iterdir():
        if file.name == "preprocessor_config.json":
            (model / file.name).write_text(
                json.dumps(json.loads(file.read_text()) | {"do_image_splitting": False})
            )
        else:
            (model / file.name).symlink_to(file.resolve())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--dtype=float32"]
    command += ["--host=127.0.0.1", f"--port={port}"]
    server = subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    try:
        while True:
            assert server.poll() is None
            with suppress(requests.ConnectionError):
                if requests.get(f"http://127.0.0.1:{port}/health", timeout=600).ok:
                    break
            time.sleep(0.5)
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
        yield str(model)
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                process.kill()
        server.wait()


@pytest.mark.slow
def test_it_stands_in_one_table_with_a_trained_model_and_judges_the_two(
    project, served, in_this_process, ask
):
    project.edit(lambda record: (record.update(steps=record["steps"][:2]), record.pop("tree")))
    arguments = {
        "name": served,
        "neighbours": 0,
        "max_tokens": 64,
        "prompt": "Describe it in one short sentence.",
    }
    (file := project.folder / "both.yaml").write_text(
        json.dumps({"space": {"model": ["xe", "api"]}, "model_args": arguments, "max_parallel": 2})
    )
    given = {key: each for key, each in project.settings.items() if key != "model"}
    study = stepweave.run(file, **given, epochs=2, seeds=[0], meaning_model=None, name="both")
    trained, asked = study["trials"]
    assert trained["test"].keys() & asked["test"].keys() >= {"bleu4", "rouge_l"}
    answers = asked["answers"]
    assert (answers["requests"], answers["refused"], answers["empty"]) == (20, 0, 0)
    assert answers["prompt_tokens"] > 64 * answers["requests"]  # a photo alone has so many
    texts = [
        step
        for line in Path(asked["predictions"]).read_text().splitlines()
        for step in json.loads(line)["steps"]
    ]
    assert len(set(texts)) > 3

    command = [
        "judge",
        "both:model=xe",
        "both:model=api",
        "--model",
        served,
        "--workspace",
        project.workspace,
    ]
    printed = ask(*command, "--overall", "--max-tokens=8", "--max-parallel=2")
    assert re.search(r"gave 30 answers, for [1-9]", printed)
    assert "this judge tells nothing" in printed  # it is far too small
    assert "also wrote one run's texts" in printed
    assert "Requests to send: 0." in ask(*command, "--overall", "--max-tokens=8", "--dry-run")
