"""Prints the table of docs/performance.md.

python -m tests.benchmarks.speed [NAME …] [--device cuda] [--corpus DIR]
"""

import argparse
import os

import torch

from tests.benchmarks.speed import jobs, models, photos, scores, trials
from tests.benchmarks.speed.timing import HEADER

JOBS = jobs.tiny_job, jobs.folds, jobs.demo, jobs.on_ray_train, jobs.busy_cores, jobs.ten_times_the_corpus
BENCHMARKS = {
    each.__name__: each
    for each in (
        *(models.xe_step, models.glac_step, models.beam_search),
        *(scores.text_scores, scores.bootstrap, photos.photo_encoding),
        *(trials.epoch, trials.fixed_cost, trials.two_workers),
        *JOBS,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument(
        "--corpus", default="synthetic:400", help="an absolute path, for the study with folds"
    )
    arguments = parser.parse_args()
    if arguments.device.type == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print(HEADER)
    for name in arguments.names or BENCHMARKS:
        torch.set_num_threads(1)
        benchmark = BENCHMARKS[name]
        for row in benchmark(arguments if benchmark in JOBS else arguments.device):
            print(row, flush=True)
