"""examples/own_loss.ipynb, in a real kernel and on Ray."""

import shutil

import nbformat
from nbclient import NotebookClient

from tests.manual import ROOT

BRIEFLY = "settings.update(corpus='synthetic:110', epochs=1, seeds=[0], min_words=0, no_repeat=0, beam=1)"
CHECKS = """
assert len(means) == 6 and means["val/loss"].is_unique
assert len(gained) == 10 and gained["gain"].is_monotonic_decreasing
table = best.merge(means.reset_index()).set_index("model")["test/rouge_l"]
assert (scores[table.index].mean() - table).abs().max() < 1e-6
"""


def test_the_notebook_goes_from_a_corpus_to_the_procedures_that_gained(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # as `Project.start` does
    monkeypatch.setenv("HOME", str(tmp_path))
    notebook = nbformat.read(folder / "own_loss.ipynb", 4)
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    first.source = first.source.replace("\nprocedures =", f"\n{BRIEFLY}\nprocedures =")
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS))
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": folder}}).execute()
    shown = notebook.cells[-2].outputs[0].text
    assert {"Reference", "xe", "unlikelihood"} <= set(shown.splitlines())
