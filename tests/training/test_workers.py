"""Two workers in two processes, against one worker with the same global batch."""

import sys
from dataclasses import replace
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from stepweave.errors import InputError
from stepweave.training import distributed
from stepweave.training.loop import collator_for
from stepweave.training.update import backward, replicate
from tests.training.bench import in_training_without_chance, shares_of

# How many of seven rows the first worker gets. With all seven, the second has none left.
CUTS = (2, 7)


def gradient(trial, rows, counts=True):
    trial.use_plugins()
    model = in_training_without_chance(trial)  # noise would differ between processes
    replica = replicate(model)
    backward(replica, collator_for(trial).with_targets(rows), trial.settings, None, counts)
    return {name: parameter.grad for name, parameter in model.named_parameters()}


def refuse():
    raise InputError("what only the leader meets")


def work_as(rank, folder, trial, rows):
    store = dist.FileStore(str(folder / "store"), 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(minutes=3))
    for cut in CUTS:
        own = (rows[:cut], rows[cut:])[rank]
        torch.save(gradient(trial, own or rows[:1], counts=bool(own)), folder / f"{cut}-{rank}.pt")
    with pytest.raises(InputError, match="only the leader meets"):
        distributed.on_rank_zero(refuse)
    dist.destroy_process_group()


def test_two_workers_get_the_gradient_that_one_gets_from_the_same_batch(own, tmp_path, monkeypatch):
    """With a plugin's text loss, and every loss of `full`."""
    trial = own(variant="full", labeled_ratio=0.5)
    trial = replace(trial, settings=replace(trial.settings, lambda_tc=0.5, lambda_t2i=0.3, lambda_s2i=0.2))
    rows = next(shares_of(trial)["train"].in_order(7))
    assert len({collator_for(trial).is_labeled(row) for row in rows}) == 2
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    other = torch.multiprocessing.spawn(work_as, (tmp_path, trial, rows), join=False)
    try:
        work_as(1, tmp_path, trial, rows)
    finally:
        other.join()

    alone = gradient(trial, rows)
    for cut in CUTS:
        for rank in range(2):
            assert_close(torch.load(tmp_path / f"{cut}-{rank}.pt"), alone, rtol=1e-4, atol=1e-6)
