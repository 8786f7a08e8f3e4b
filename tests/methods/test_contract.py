"""What every method promises."""

import json
from dataclasses import replace

import numpy as np
import pytest

from deconfound.spec.methods import BUILT_IN
from tests.support.corpora import notes
from tests.support.models import CONFIGS, save_model
from tests.support.studies import EVERY_METHOD, bench_for, write_spec


def logits(bench, job):
    return {variant.settings.label(): variant.test.logits for _, variant in bench.variants(job)}


def test_the_contract_covers_every_kind():
    assert {"erm", *(method["kind"] for method in EVERY_METHOD)} == set(BUILT_IN)


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (2, 3)])
@pytest.mark.parametrize("method", [{"kind": "erm"}, *EVERY_METHOD], ids=lambda method: method["kind"])
def test_contract(tmp_path, tiny_model, method, shape):
    changes = {} if shape == (2, 2) else {"split": {"kind": "holdout"}}
    path = write_spec(tmp_path, tiny_model, notes(480 if shape == (2, 2) else 150, *shape), methods=[method], **changes)
    bench, found, declared = bench_for(path), {}, set()
    job, context = bench.order.jobs[-1], bench.context
    for key, variant in bench.variants(job):
        found[key] = variant
        declared |= set(variant.settings.fits())
        assert variant.validation.logits.shape == (len(context.validation), shape[0])
        # The model that export would save gives the yielded predictions.
        np.testing.assert_allclose(variant.classifier.predict(context.test).logits, variant.test.logits, atol=1e-4)
    assert found.keys() == job.points.keys()
    assert len(list((tmp_path / "weights").glob("*.pt"))) == len(declared)

    # A point alone, from nothing, gives the same; and it does so without the test rows' labels or groups.
    again = bench_for(path, weights=tmp_path / "empty")
    again.context = replace(
        again.context,
        test=replace(
            again.context.test, label=context.test.label[::-1].copy(), confounder=context.test.confounder[::-1].copy()
        ),
    )
    key = list(job.points)[-1]
    ((_, alone),) = again.variants(replace(job, points={key: job.points[key]}))
    np.testing.assert_array_equal(alone.test.logits, found[key].test.logits)
    np.testing.assert_array_equal(alone.validation.logits, found[key].validation.logits)


@pytest.mark.parametrize("model_type", CONFIGS)
def test_no_intervention_is_erm_exactly(tmp_path, model_type):
    bench = bench_for(write_spec(tmp_path, save_model(tmp_path / "model", model_type), methods=EVERY_METHOD[:3]))
    erm, *others = (logits(bench, job) for job in bench.order.jobs)
    for variants, setting, count in zip(others, ("mask_percent", "top_percent", "gamma"), (4, 3, 3), strict=True):
        weak = [values for label, values in variants.items() if json.loads(label)[setting] == 0]
        assert [np.array_equal(values, erm["{}"]) for values in weak] == [True] * count
        assert sum(not np.array_equal(values, erm["{}"]) for values in variants.values()) >= count
