import numpy as np
import pytest
import torch

from deconfound.algorithms.masking import auroc, toward_confounder
from deconfound.errors import InputError
from deconfound.model.matrices import tracked_matrices
from deconfound.model.training import Recipe
from tests.support.corpora import CLASS_WORDS, GROUP_WORDS, notes
from tests.support.models import VOCABULARY
from tests.support.obvious import obvious_mask, obvious_top
from tests.support.studies import trainer_for, write_spec


def zeroed(classifier, intact, names):
    now, before = (
        torch.cat([matrix.weights.flatten() for matrix in tracked_matrices(one) if matrix.name in names])
        for one in (classifier, intact)
    )
    assert not now[now != before].any()
    return set((now != before).nonzero()[:, 0].tolist())


def test_dual_filter_zeroes_the_obvious_sets(tmp_path, tiny_model):
    trainer, grids = trainer_for(
        write_spec(tmp_path, tiny_model, methods=[{"kind": "dual_filter", "top_percent": [3, 40]}])
    )
    context = trainer.context
    task, rows = (
        context.task_fit(),
        [toward_confounder(part, "negative", context) for part in (context.train, context.validation)],
    )
    assert (len(rows[0]), rows[0].label.sum()) == (48, 12)
    confounder = context.fit("by hand", Recipe(judge=auroc, track_changes=True), None, *rows)
    names = [name for name in task.scores if name != "W_cls"]
    for _, variant in trainer.variants(grids[1]):
        tops = (
            obvious_top([fit.scores[name] for name in names], variant.settings.top_percent)
            for fit in (task, confounder)
        )
        expected = obvious_mask(variant.settings.mask, *tops)
        assert zeroed(variant.classifier, task.classifier, names) == expected
        assert not zeroed(variant.classifier, task.classifier, ["W_cls"])
        assert variant.diagnostics[0].value == len(expected) > 0


def test_ecf_masks_each_unfrozen_matrix_of_the_phase_one_weights(tmp_path, tiny_model):
    trainer, grids = trainer_for(write_spec(tmp_path, tiny_model, methods=[{"kind": "ecf"}]))
    intact, depths = trainer.context.task_fit().classifier, []
    for _, variant in trainer.variants(grids[1]):
        depth = variant.settings.depth
        depths.append(depth)
        scores = trainer._saves(f"depth {depth} negative").load()["kept"]
        for matrix in tracked_matrices(intact):
            unfrozen = depth >= {"W_cls": 0, "W_emb": 3}.get(matrix.kind, 3 - (matrix.layer or 0))
            found = zeroed(variant.classifier, intact, [matrix.name])
            assert len(found) == unfrozen * (matrix.weights.numel() * 15 // 100)
            if unfrozen and matrix.kind != "W_emb":
                assert found == obvious_top([scores["scores"][matrix.name]], 15)
        assert any(".layer.0." in name for name in scores["weights"]) == (depth >= 2)
    assert depths == [3, 2, 1, 0]


def test_the_mask_finds_a_planted_confounder(tmp_path, tiny_model):
    """Only the group words carry z, so their embedding rows are the weights to find."""
    method = {"kind": "dual_filter", "mask": "difference", "top_percent": 25}
    training = {"epochs": 3, "batch_size": 16, "learning_rate": 2e-3}
    split = {"kind": "holdout"}
    trainer, grids = trainer_for(
        write_spec(tmp_path, tiny_model, notes(900), methods=[method], split=split, training=training)
    )
    for _, variant in trainer.variants(grids[1]):
        share = (variant.classifier.model.get_input_embeddings().weight == 0).float().mean(1)
    planted, task = (
        [VOCABULARY.index(word) for words in kinds[:2] for word in words] for kinds in (GROUP_WORDS, CLASS_WORDS)
    )
    rest = [row for row in range(5, len(VOCABULARY) - 20) if row not in planted]
    assert share[planted].mean() > 3 * max(share[rest].mean(), share[task].mean())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "width", "layers"),
    [("distilbert/distilbert-base-uncased", 768, 1), ("sentence-transformers/all-MiniLM-L6-v2", 384, "all")],
)
def test_real_weights_are_masked(tmp_path, monkeypatch, model, width, layers):
    monkeypatch.setenv("DECONFOUND_WEIGHTS_GB", "0")
    path = write_spec(
        tmp_path,
        model,
        methods=[{"kind": "ecf", "depth": 1}, {"kind": "dual_filter", "mask": "union", "top_percent": [0, 10]}],
        split={"alpha_train": 1, "train": 8, "validation": 4, "test": 4},
        training={"epochs": 1, "batch_size": 8, "learning_rate": 2e-5},
    )
    trainer, grids = trainer_for(path, [f"model.train_layers={layers}"])
    found = [
        (variant.test.logits, {d.name: d.value for d in variant.diagnostics})
        for grid in grids
        for _, variant in trainer.variants(grid)
    ]
    (erm, _), (ecf, top_layer), (intact, _), (masked, sizes) = found
    assert np.array_equal(erm, intact)
    assert not np.array_equal(erm, masked)
    assert not np.array_equal(erm, ecf)
    tracked = round(sizes["mask_size"] / sizes["mask_share_tracked"])
    assert sizes["mask_size"] == tracked // 10
    assert top_layer["mask_size"] == pytest.approx(0.15 * (12 * width**2 + 2 * width), abs=7)


def test_a_random_mask_takes_as_many_of_each_matrix_as_the_union_and_other_ones(tmp_path, tiny_model):
    method = {"kind": "dual_filter", "mask": ["union", "random"], "top_percent": 20, "confounder_rows": "all"}
    with pytest.raises(InputError, match="is a control, and must not be chosen"):
        trainer_for(write_spec(tmp_path, tiny_model, methods=[method]))
    methods = [method | {"mask": mask, "name": mask} for mask in method["mask"]]
    trainer, grids = trainer_for(write_spec(tmp_path, tiny_model, methods=methods))
    task = trainer.context.task_fit()
    found = {
        variant.settings.mask: [zeroed(variant.classifier, task.classifier, [name]) for name in task.scores]
        for grid in grids[1:]
        for _, variant in trainer.variants(grid)
    }
    assert list(map(len, found["random"])) == list(map(len, found["union"]))
    shared = sum(len(one & other) for one, other in zip(found["random"], found["union"], strict=True))
    assert shared < 0.5 * sum(map(len, found["union"]))
