"""One job with two workers on Ray Train, on a corpus with every awkward kind of procedure."""

import ipaddress
import json
import re
import shutil
from pathlib import Path

import pytest

import stepweave
from stepweave.storage import DiskLocation
from stepweave.storage.integrity import remove_checked
from tests.commands import without_ray

TRACE = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=bind,connect,listen", "--decode-fds=socket"]


def texts(file):
    return {each["id"]: each["steps"] for each in map(json.loads, Path(file).read_text().splitlines())}


def make_awkward(record):
    number, steps = int(record["id"][-2:]), record["steps"]
    if number in (0, 8, 9):
        record.update(steps=steps[:1], materials=[], tree=None)
    elif number in (1, 18, 19):
        record.update(steps=(steps * 40)[:40], tree=None)
    elif number in (2, 28, 29):
        record["steps"] = [{"text": step["text"]} for step in steps]
    elif number == 3:  # 39 rows are left: the second worker has none in the last batch of 19
        record["split"] = "val"


@pytest.fixture(scope="module")
def job(after_prepare, tmp_path_factory):
    project = after_prepare[0].copy(tmp_path_factory.mktemp("train") / "copy")
    project.edit(make_awkward)
    keys = ["workers=2", "batch_size=19", "epochs=2", "variant=full", "infill=1", "select=tree_total"]
    keys += ["decoding=rerank", "samples=6", "min_words=auto", "no_repeat=auto"]
    through = [*TRACE, "--output=sockets.txt"] if shutil.which("strace") else []
    out, err = project.command("run", "train", *project.keys, *keys, "--json", through=through)
    return project, json.loads(out), err


def test_two_workers_predict_every_test_procedure_once(job):
    project, result, _ = job
    lines = [json.loads(line) for line in Path(result["predictions"]).read_text().splitlines()]
    assert [(line["id"], len(line["steps"]), len(line["tree"]["materials"] or [])) for line in lines] == [
        (record["id"], len(record["steps"]), len(record["materials"])) for record in project.records("test")
    ]
    assert {"loss", "bleu4", "tree_total"} <= result["val"].keys()
    assert result["floors"]["chain"]["tree_steps"] > 0
    assert Path(result["checkpoint"]).is_file()


def test_two_workers_rerank_to_the_texts_of_one(job, tmp_path):
    """`xe` has no regression of its own, so the first worker fits that too, and hands it on."""
    project, result = job[0].copy(tmp_path / "copy"), job[1]
    [folder] = project.workspace.glob("trials/*/predictions/*")
    by_two, fit = texts(result["predictions"]), (folder / "search.json").read_text()
    for file in DiskLocation(folder).children():
        remove_checked(file)

    with without_ray():
        again = stepweave.run("evaluate", run=result["run_id"], workspace=project.workspace, workers=1)
    assert texts(again["results"][0]["predictions"]) == by_two
    assert (folder / "search.json").read_text() == fit
    assert len(set(map(tuple, by_two.values()))) == len(project.records("test"))


def test_a_score_that_cannot_be_computed_is_absent_with_its_reason(job):
    _, result, err = job
    assert "meteor" not in result["test"]
    assert re.search("No score for meteor.*Java", err)


def test_rays_words_go_to_a_file_and_not_to_the_terminal(job):
    project, _, err = job
    assert not re.search(r"pid=|INFO|WARNING|\x1b", err)
    assert any("world_rank=1" in log.read_text() for log in project.workspace.glob("logs/*/ray.log"))


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_no_process_listens_or_connects_beyond_loopback(job):
    trace = (job[0].folder / "sockets.txt").read_text()
    listening = re.findall(r"listen\(\d+<TCP(?:v6)?:\[\[?(.+?)\]?:\d+\]>", trace)
    reached = re.findall(r'connect\(.*?(?:inet_addr\(|AF_INET6, )"(.+?)"', trace)
    assert listening
    assert reached
    assert "htons(8265)" not in trace  # where a dashboard would be, which is not ours
    addresses = {ipaddress.ip_address(each.removeprefix("::ffff:")) for each in listening + reached}
    assert {address for address in addresses if not address.is_loopback} == set()
