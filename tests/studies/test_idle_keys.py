"""Keys that do nothing."""

from pathlib import Path

import pytest

import stepweave
from stepweave.plugins import use_plugins

PLUGIN = """
import stepweave
from stepweave_models.parts import XE

@stepweave.generator("mine", arguments={"unread": 0})
class Mine(XE):
    pass
"""


def test_a_study_says_which_settings_ended_with_the_same_weights(prepared, in_this_process, caplog, tmp_path):
    """An empty subclass gives XE's very weights. The two rates are too close for the losses to tell apart."""
    (plugin := tmp_path / "mine.py").write_text(PLUGIN)
    (job := tmp_path / "study.yaml").write_text(f"plugins: [{plugin}]\nseeds: [0]\nepochs: 1\nbeam: 1")
    keys = [key for key in prepared.keys if not key.startswith("model=")]
    space = {"model": ["xe", "mine"], "model_args.unread": [0, 1], "lr": [0.001, 0.001000001]}
    result = stepweave.run(job, *keys, space=space)
    use_plugins([], only=True)
    assert len({f"{trial['val']['loss']:.4f}" for trial in result["trials"]}) == 1
    notes = [note for note in result["notes"] if "same weights" in note]
    assert len(notes) == 2
    assert notes[0].endswith(
        "the difference in model and model_args.unread did nothing: “model=xe lr=0.001”, "
        "“model=mine model_args.unread=0 lr=0.001”, “model=mine model_args.unread=1 lr=0.001”."
    )
    assert notes[0] in caplog.text
    assert notes[0] in Path(result["report"]).read_text()


def test_settings_that_differ_only_in_decoding_share_weights_without_a_note(
    prepared, in_this_process, tmp_path
):
    (job := tmp_path / "study.yaml").write_text("seeds: [0]\nepochs: 1\nlr: 0.001\nspace:\n  beam: [1, 2]")
    assert "same weights" not in " ".join(stepweave.run(job, *prepared.keys)["notes"])


def test_a_key_that_no_trial_uses_is_named_or_refused(project):
    def notes(job, *keys):
        return " ".join(stepweave.run(job, *project.keys, *keys, dry_run=True)["notes"])

    assert "ignores tau, model_args.rank, which" in notes("train", "tau=1", "model_args.rank=2")
    assert "ignores" not in notes("infill_schedule", "samples=4", "space.decoding=[beam,rerank]")
    with pytest.raises(stepweave.InputError, match="samples has no meaning for decoding=beam"):
        notes("train", "samples=4")
