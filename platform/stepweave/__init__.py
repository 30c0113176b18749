"""Train, tune and compare models that write one paragraph per photo of a procedure.

A function does what the command of its name does, and returns what that prints with `--json`.
`report` returns the path of its page, `import_corpus` is `import`, `load` gives a trained model,
`results` and `examples` pandas tables of trials and of their texts, and `read_corpus` the procedures.
`generator` and `metric` mark plugins.
Everything else in this package is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stepweave.errors import InputError, JobError

if TYPE_CHECKING:
    from stepweave.cli.run import run
    from stepweave.cli.score import score
    from stepweave.corpus.check import check
    from stepweave.importers.importing import import_corpus
    from stepweave.jobs.comparing import compare
    from stepweave.jobs.listing import examples, results
    from stepweave.jobs.loading import load
    from stepweave.jobs.reading import read_corpus
    from stepweave.jobs.reporting import report
    from stepweave.plugins import generator, metric

__all__ = [
    "InputError",
    "JobError",
    "check",
    "compare",
    "examples",
    "generator",
    "import_corpus",
    "load",
    "metric",
    "read_corpus",
    "report",
    "results",
    "run",
    "score",
]

# Loaded on first use, so that `score` and `--help` need neither Ray, torch nor MLflow.
_HOMES = {
    "check": "corpus.check",
    "compare": "jobs.comparing",
    "examples": "jobs.listing",
    "generator": "plugins",
    "import_corpus": "importers.importing",
    "metric": "plugins",
    "load": "jobs.loading",
    "read_corpus": "jobs.reading",
    "report": "jobs.reporting",
    "results": "jobs.listing",
    "run": "cli.run",
    "score": "cli.score",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stepweave' has no attribute {name!r}")
    return getattr(import_module(f"stepweave.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
