"""The selected variants side by side on the test rows, each against ERM."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from deconfound.data.splits.split import Draw
from deconfound.evaluation.counts import class_gaps, mean_defined
from deconfound.evaluation.groups import OutOfFold, by_group, gap_test
from deconfound.evaluation.scoring import Predicted, Scorer
from deconfound.evaluation.significance import interval, noise_floors, pitman, resampled_headlines

# The test predictions of each method's selected variant, by split.
Selected = Mapping[Draw, dict[str, Predicted]]
Test = tuple[Scorer, dict[str, Predicted]]


def compare(scorers: Mapping[Draw, Scorer], selected: Selected) -> pd.DataFrame:
    """A row for each setting (`alpha_train`, `balanced`), method and figure.

    `mean` and `sd` are over seeds. `difference` is from ERM, with its 95% interval over test units (`low`,
    `high`) and Pitman's `p` over seeds. Gaps also have their `noise_floor`, and the fewest `classes` that define them.
    """
    settings = defaultdict(list)
    for draw, scorer in scorers.items():
        settings[draw.alpha_train, draw.balanced].append((scorer, selected[draw]))
    rows = []
    for (alpha, balanced), tests in settings.items():
        methods = list(tests[0][1])
        by_seed = {method: _by_seed(tests, method) for method in methods}
        resampled = resampled_headlines(tests) if len(methods) > 1 else {}
        for method in methods:
            floors = pd.DataFrame([noise_floors(scorer, found[method]) for scorer, found in tests]).mean()
            classes = _defining_classes(tests, method)
            for name, values in by_seed[method].items():
                row = {"alpha_train": alpha, "balanced": balanced, "method": method, "metric": name}
                row |= {"mean": values.mean(), "sd": values.std(), "seeds": values.count()}
                row |= {"noise_floor": floors.get(name), "classes": classes.get(name.partition("_gap")[0])}
                if method != "erm":
                    erm = by_seed["erm"][name]
                    row["low"], row["high"] = interval(resampled[method][name] - resampled["erm"][name])
                    row |= {
                        "difference": (values - erm).mean(),
                        "p": pitman(values.to_numpy(), erm.to_numpy()),
                    }
                rows.append(row)
    numbers = ["mean", "sd", "seeds", "difference", "low", "high", "p", "noise_floor", "classes"]
    table = pd.DataFrame(rows, columns=["alpha_train", "balanced", "method", "metric", *numbers])
    return table.astype(dict.fromkeys(["alpha_train", *numbers], float))


def _by_seed(tests: Sequence[Test], method: str) -> pd.DataFrame:
    """A seed's folds are averaged first."""
    figures = [
        scorer.headline(found[method], scorer.table(scorer.split.test, found[method])) for scorer, found in tests
    ]
    return (
        pd.DataFrame(figures).astype(float).groupby([np.array([scorer.split.draw.seed for scorer, _ in tests])]).mean()
    )


def _defining_classes(tests: Sequence[Test], method: str) -> dict[str, int]:
    gaps = [class_gaps(scorer.table(scorer.split.test, found[method])) for scorer, found in tests]
    return {rate: min(int((~np.isnan(one[rate])).sum()) for one in gaps) for rate in gaps[0]}


def group_performance(scorers: Mapping[Draw, Scorer], selected: Selected) -> pd.DataFrame:
    """A row for each fold, method, metric and group."""
    return pd.DataFrame(
        {**draw.columns(), "method": method, "metric": name, "group": group, "value": value}
        for draw, scorer in scorers.items()
        for method, predicted in selected[draw].items()
        for name, values in by_group(
            scorer.split.test.label, scorer.split.test.confounder, predicted, scorer.shape
        ).items()
        for group, value in enumerate(values)
    )


def group_gaps(scorers: Mapping[Draw, Scorer], selected: Selected) -> pd.DataFrame:
    """A row for each seed, method and metric: each group's out-of-fold figure, their `gap`, and its `p`."""
    folds: dict[tuple[bool | None, int, str], dict[int | None, list]] = defaultdict(lambda: defaultdict(list))
    for draw, scorer in scorers.items():
        for method, predicted in selected[draw].items():
            folds[draw.balanced, draw.seed, method][draw.repeat].append((scorer.split.test, predicted))
    shape, rows = next(iter(scorers.values())).shape, []
    for (balanced, seed, method), by_repeat in folds.items():
        repeats = [OutOfFold.of(one) for one in by_repeat.values()]
        figures = [by_group(one.rows.label, one.rows.confounder, one.predicted, shape) for one in repeats]
        for name, (gap, p) in gap_test(repeats, shape, seed).items():
            groups = mean_defined(np.stack([one[name] for one in figures], -1)).tolist()
            rows.append(
                {
                    "balanced": balanced,
                    "seed": seed,
                    "method": method,
                    "metric": name,
                    "groups": groups,
                    "gap": gap,
                    "p": p,
                }
            )
    return pd.DataFrame(rows)
