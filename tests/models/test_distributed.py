"""Every model under DistributedDataParallel, in this process and another on loopback."""

import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from tests.models.planted import collate, example
from tests.models.zoo import MODELS, assert_finite_gradients, build, fitted, objective


def train_every_model(rank, folder, tensors):
    torch.set_num_threads(1)
    store = dist.FileStore(str(folder / "store"), 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(minutes=3))
    # First no worker has a tree. Then one has only trees, and the other no link to predict at all.
    batches = [
        collate([example(rank, steps=2, labeled=False)]),
        collate([example(2, steps=2) if rank else example(3, steps=1, materials=0, labeled=False)]),
    ]
    norms = []
    try:
        for generator, variant in MODELS:
            model = DistributedDataParallel(build(generator, variant, tensors=tensors))
            for batch in batches:
                model.zero_grad()
                objective(model(batch)).backward()
                assert_finite_gradients(model)
            norms.append(torch.nn.utils.get_total_norm([p.grad for p in model.parameters()]).item())
    finally:
        dist.destroy_process_group()
    (folder / f"{rank}.txt").write_text("\n".join(map(str, norms)))


def test_every_parameter_gets_a_shared_gradient_even_without_a_tree(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    other = torch.multiprocessing.spawn(train_every_model, (tmp_path, fitted()), join=False)
    try:
        train_every_model(1, tmp_path, fitted())
    finally:
        other.join()
    first, second = ((tmp_path / f"{rank}.txt").read_text().split() for rank in range(2))
    assert len(first) == len(MODELS)
    assert first == second
