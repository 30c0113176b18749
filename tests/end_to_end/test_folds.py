"""Cross-validation of the default model, with pruning, swapped photos and both ranks, on Ray."""

import optuna

from tests.embedding_models import write_image_text_model, write_sentence_encoder


def test_each_fold_has_its_own_search_and_a_repeat_needs_no_ray(prepared):
    models = {
        "meaning_model": write_sentence_encoder(prepared.folder / "sentences"),
        "grounding_model": write_image_text_model(prepared.folder / "pictures"),
    }
    command = [
        "run",
        "infill_schedule",
        *prepared.keys,
        *(f"{key}={folder}" for key, folder in models.items()),
    ]
    command += ["folds=2", "space.infill=[0,1]", "seeds=[0]", "epochs=4", "prune=true", "hide_step=1"]
    command += ["model=word_prior", "swap_photos=true", "metrics=[meaning,grounding]"]
    result = prepared.json(*command)

    assert [trial["fold"] for trial in result["trials"]] == [0, 0, 1, 1]
    assert {"meaning", "grounding"} <= result["best_per_fold"]["swapped"].keys()
    assert (
        len(optuna.get_all_study_names(f"sqlite:///{result['report'].replace('report.html', 'optuna.db')}"))
        == 2
    )
    assert len(list(prepared.workspace.glob("photos/*/*.parquet"))) == 2  # only the packs of `prepare`

    out, err = prepared.command(*command)
    assert ("Starting Ray" in err, "pooled over 2 folds" in out) == (False, True)
