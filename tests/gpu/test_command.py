import json
import subprocess
import sys

from stepweave_models.config import GENERATORS
from tests.manual import ROOT

# A GPU machine may have none of these. To Python, a module that is None is not installed.
ABSENT = "ray mlflow hydra gensim optuna pyarrow pydantic boto3 nltk sklearn matplotlib".split()  # noqa: SIM905


def test_it_passes_on_the_cpu_without_the_platforms_libraries():
    program = f"import runpy, sys; sys.modules.update(dict.fromkeys({ABSENT})); "
    program += "runpy.run_module('tests.gpu', run_name='__main__')"
    command = [sys.executable, "-c", program, "--device", "cpu", "--json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    document = json.loads(done.stdout)
    assert (
        sum("generator" in row for row in document["checks"]) == 4 * len(GENERATORS) - 2 - 3 - 4
    )  # tree_only, retrieval, api
    assert [row["model"] for row in document["memory"]] == ["tiny", "tiny"]
    assert sum("encoder" in row for row in document["checks"]) == 2
    assert all(row["fp32_tokens_per_second"] > 0 for row in document["speed"])
