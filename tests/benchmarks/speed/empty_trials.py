"""Trials that do nothing, each a TorchTrainer inside Tune with Ray's defaults: … FOLDER TRIALS"""

import os
import sys
from pathlib import Path
from uuid import uuid4

from stepweave.cluster.embedded import ON_LOOPBACK, start_embedded

if __name__ == "__main__":
    folder, trials = Path(sys.argv[1]), int(sys.argv[2])
    os.environ.update(ON_LOOPBACK)
    start_embedded(folder)

    from ray import train, tune
    from ray.train.torch import TorchConfig, TorchTrainer
    from ray.train.torch.config import _setup_torch_process_group, _TorchBackend

    class MeetingInAFile(_TorchBackend):
        """Ray's own rendezvous listens on every interface."""

        def on_start(self, worker_group, backend_config):
            worker_group.execute(_setup_torch_process_group, "gloo", 0, 1, (folder / uuid4().hex).as_uri())

    class OnLoopback(TorchConfig):
        backend_cls = MeetingInAFile

    def trial(config):
        place = train.RunConfig(storage_path=str(folder / "train"))
        TorchTrainer(lambda: None, torch_config=OnLoopback(), run_config=place).fit()
        (folder / f"ended-{config['number']}").touch()

    tune.Tuner(
        trial,
        param_space={"number": tune.grid_search(list(range(trials)))},
        tune_config=tune.TuneConfig(max_concurrent_trials=1),
        run_config=tune.RunConfig(storage_path=str(folder / "tune")),
    ).fit()
