"""Times the regression and retrieval on random steps: python -m tests.benchmarks.photo_words STEPS…"""

import resource
import sys
import time
from dataclasses import replace

import torch

from stepweave_models.batch import EOS, Batch
from stepweave_models.choosing import Chooser
from stepweave_models.fitting import fit_photo_words
from stepweave_models.generators.retrieval import Retrieval

PROCEDURES, STEPS, WORDS, VOCABULARY, PHOTO_WIDTH = 64, 8, 30, 20_000, 768
TESTED = 8  # batches


def random_batch():
    """Its words follow Zipf's law."""
    shape, mask_BS = (PROCEDURES, STEPS), torch.ones(PROCEDURES, STEPS, dtype=torch.bool)
    return Batch(
        photos_BSF=torch.randn(*shape, PHOTO_WIDTH),
        step_mask_BS=mask_BS,
        has_photo_BS=mask_BS,
        materials_BMT=torch.zeros(PROCEDURES, 1, 1, dtype=torch.long),
        words_BSL=EOS + (VOCABULARY ** torch.rand(*shape, WORDS)).long(),
    )


def measure(steps):
    count = steps // (PROCEDURES * STEPS)

    def batches():
        torch.manual_seed(0)
        for number in range(count):
            yield replace(random_batch(), source_B=number * PROCEDURES + torch.arange(PROCEDURES))

    started = time.process_time()
    fitted = fit_photo_words(batches, range(count * PROCEDURES), count * PROCEDURES * STEPS)
    model, fitting = Retrieval(fitted, EOS + 1 + VOCABULARY, False), time.process_time() - started
    started = time.process_time()
    for _ in range(TESTED):
        model.write(random_batch(), Chooser())
    each = (time.process_time() - started) / (TESTED * PROCEDURES * STEPS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{steps:,} steps: {fitting:.0f} CPU s to fit, {1000 * each:.2f} ms to retrieve one, {peak:.0f} MB")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for steps in sys.argv[1:]:
        measure(int(steps))
