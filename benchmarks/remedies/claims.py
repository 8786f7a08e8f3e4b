"""The figures by which the two papers' claims are judged."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.remedies.folder import Folder, by_variant, change, intact, over_seeds, where
from benchmarks.remedies.table import Row
from deconfound.evaluation.significance import Estimate
from deconfound.report.settings import Setting

FILTERS = ("ecf", "dual_filter")
WITH_Z, WITHOUT_Z = DETECTORS = ("dfl_confounder", "dfl_success")
MASK_PERCENT = 15  # the paper's


def masking(folder: Folder) -> Iterator[Row]:
    """Its figures are AUPRC and the FPR gap, which need two classes."""
    if folder.manifest.shape[0] > 2 or not folder.manifest.methods.keys() >= {*FILTERS}:
        return
    # The paper shows every mask and chooses none. This rule looks for just what it claims.
    plain, confounded = folder.settings(FILTERS, {"kind": "fairest_within", "gap": "fpr_gap"})
    yield Row("erm", "fpr_gap", confounded.figure("erm", "fpr_gap").mean)
    for method in FILTERS:
        for name in ("fpr_gap", "auprc"):
            yield Row.of(method, f"fairest_{name}_change", change(confounded, method, name))
    yield from _depths(plain, confounded, folder.manifest.model.layers)
    yield from _overlap(plain, folder.manifest.model.layers)


def _depths(plain: Setting, confounded: Setting, layers: int) -> Iterator[Row]:
    for name, depth in {"head": 0, "half": layers // 2, "layers": layers, "embedding": layers + 1}.items():

        def masked(setting: Setting, figure: str, alpha_test: float = 1, depth: int = depth) -> pd.Series:
            return where(by_variant(setting, "ecf", figure, alpha_test), depth=depth, mask_percent=MASK_PERCENT)

        changes = {
            "auprc_unconfounded": masked(plain, "auprc") - intact(plain, "auprc"),
            "auprc_reversed": masked(confounded, "auprc", 0.2) - intact(confounded, "auprc", 0.2),
            "confounder_auroc": masked(confounded, "confounder_auroc_masked") - masked(confounded, "confounder_auroc"),
        }
        for figure, values in changes.items():
            yield Row.of("ecf", f"{name}_{figure}_change", over_seeds(values))


def _overlap(plain: Setting, layers: int) -> Iterator[Row]:
    """Jaccard's index of the weights that move most for y and for z. It is the same for every mask."""
    rows = plain.rows(plain.study.diagnostics, "dual_filter").query("diagnostic == 'jaccard'")

    def mean(matrices: list[str], among: range) -> pd.Series:
        return rows[rows["matrix"].isin(matrices) & rows["layer"].isin(among)].groupby("seed")["value"].mean()

    lower, top, feed_forward = range(1, layers // 2 + 1), range(layers, layers + 1), ["W_1", "W_2"]
    low = mean(feed_forward, lower)
    yield Row.of("dual_filter", "jaccard_attention_lead", over_seeds(mean(["W_V", "W_O"], lower) - low))
    yield Row.of("dual_filter", "jaccard_top_rise", over_seeds(mean(feed_forward, top) - low))


def focal_loss(folder: Folder) -> Iterator[Row]:
    if not folder.manifest.methods.keys() >= {*DETECTORS}:
        return
    # Both are chosen with z on validation, as the paper's "demog" and "no demog+", so only the detector differs.
    _, confounded = folder.settings(DETECTORS, {"kind": "dto"})
    for name in ("tpr_gap_rms", "accuracy"):
        yield Row.of(WITHOUT_Z, f"dto_{name}_change", change(confounded, WITHOUT_Z, name))
    yield Row.of(WITHOUT_Z, "dto_tpr_gap_rms_excess", change(confounded, WITHOUT_Z, "tpr_gap_rms", WITH_Z))

    names = ("compression", "tpr_gap_rms", "accuracy")
    erm = {name: intact(confounded, name) for name in names}
    grids = {name: {method: by_variant(confounded, method, name) for method in DETECTORS} for name in names}
    yield Row("erm", "compression", erm["compression"].mean())
    for method in DETECTORS:
        for name in names:
            grid = grids[name][method]
            strongest = max(grid, key=lambda variant: json.loads(variant)["gamma"])
            yield Row.of(method, f"strongest_{name}_change", over_seeds(grid[strongest] - erm[name]))
    compression, gap = (pd.concat([erm[name], *grids[name].values()], axis=1, ignore_index=True) for name in names[:2])
    yield Row.of("erm", "compression_gap_correlation", rank_correlation(compression, gap))


def rank_correlation(first: pd.DataFrame, second: pd.DataFrame) -> Estimate:
    """Spearman's, within each seed. It has no interval where all seeds agree, as a few ranks can by chance."""
    found = over_seeds(first.corrwith(second, 1, method="spearman"))
    return Estimate(*np.clip(found[:3], -1, 1)) if found.variance > 0 else Estimate(found.mean)
