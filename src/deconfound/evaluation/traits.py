"""Traits: the ways in which texts fall into two kinds within the classes. Arrays in, findings out.

The model is that a text's features are its class's mean, plus its kind's, plus normal noise, and that each class has
its own share of the two kinds. The labels help to fit it. The rule that comes out reads the features alone.
"""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from sklearn.decomposition import FastICA
from sklearn.utils.extmath import randomized_svd

from deconfound.evaluation import confounding
from deconfound.evaluation.confounding import WORDS_SHOWN, Measure, Texts
from deconfound.evaluation.words import whole_words

# The fit is made in this many principal components within classes. It starts from the first few, and from twice as
# many independent components, which find a small group and undo a rotation that mixes two traits.
COMPONENTS = 32
STARTS = 8
ROUNDS = 20
ROUNDING = 1e-9  # below this share of the features' size, what is left within classes is the error of their means
SPHERICAL = 0.3  # the share of the noise's covariance that is made so
CLASS_NOISE = 4  # the weight, as noise to the rule, of what classes differ in beside the trait
LEAST_SHARE = 0.05  # of the rarer kind
LEAST_IN_A_CLASS = 0.02
# A rule's weights are whole numbers up to this, so that a spec holds them exactly. A sparse rule has only so many.
LARGEST_WEIGHT = 999
SPARSE_WEIGHTS = 40
# Separations: of one normal cloud cut in half, from which there are two kinds, and from which they hardly overlap.
NO_GAP = 2.65
GAP = 3.5
WIDE_GAP = 5.0
# A trait echoes a stronger one if they correlate this well within classes. Words are clear even where they mark only a
# part of a group, so it takes more to echo those.
ALIKE = 0.55
ALIKE_TO_SPARSE = 0.85
# A side's word is this many times commoner there, once this share is added to both sides', and is in so many units.
TYPICAL = 2
RARE_WORD = 0.01
LEAST_UNITS = 5


@dataclass(frozen=True, eq=False)
class Found:
    """A text is of kind 1 where its `features @ weights` is above `threshold`."""

    view: str  # which features
    weights: np.ndarray
    threshold: float
    kind: np.ndarray  # of each row
    separation: float  # of the two kinds within a class, in their own standard deviations
    tied: Measure  # to the label. Its p allows for the search

    @property
    def clarity(self) -> float:
        """From near 0 for a matter of degree, to 1 for two kinds that hardly overlap."""
        return float(np.clip((self.separation - NO_GAP) / (WIDE_GAP - NO_GAP), 0.05, 1))


def find_traits(views: Mapping[str, np.ndarray], label: np.ndarray, unit: np.ndarray) -> list[Found]:
    """Distinct traits, the strongest first: by their tie to `label`, times their clarity and their reach.

    Args:
        views: By name, features of shape (rows, width). A trait reads one view, and a boolean view sparsely.
        label: Each row's class.
        unit: Each row's unit.
    """
    member = (label[:, None] == np.unique(label)).astype(float)
    tried = []
    for view, features in views.items():
        values = features.astype(float)
        for direction, threshold in _rules(values, member):
            weights, threshold = _as_stored(direction, threshold, values, sparse=features.dtype == bool)
            score = values @ weights
            kind = (score > threshold).astype(np.int64)
            if LEAST_SHARE <= kind.mean() <= 1 - LEAST_SHARE:
                tied = confounding.association(label, kind, unit)
                tried.append(Found(view, weights, threshold, kind, _separation(score, kind, member), tied))
    distinct: list[Found] = []
    for one in sorted(tried, key=lambda one: (-one.tied.size * one.clarity * _reach(one, member), -one.separation)):
        least = {view: ALIKE_TO_SPARSE if views[view].dtype == bool and view != one.view else ALIKE for view in views}
        if all(_correlation(one, other, member) < least[other.view] for other in distinct):
            distinct.append(one)
    return [replace(one, tied=_after_search(one, len(tried), member.shape)) for one in distinct]


def risk(trait: Found, shown: Measure) -> str:
    """As for a column, from how far `trait` is `shown` in the words. A matter of degree is at most a medium risk."""
    level = confounding.risk(trait.tied, shown)
    return "medium" if level == "high" and trait.separation < GAP else level


def words_of_sides(texts: Texts, kind: np.ndarray) -> list[list[str]]:
    """For each `kind`, the words that it has many times as often as the other `texts` of the same class."""
    kind = kind[texts.position]
    has = (texts.features[:, : len(texts.words)] > 0).tocsc()
    shares = (np.bincount(texts.label, kind) / np.bincount(texts.label).clip(1))[texts.label]
    # Mantel and Haenszel's weights, which give both kinds the same mixture of classes.
    weights = np.array([(1 - kind) * shares, kind * (1 - shares)])
    rates = weights @ has / max(weights[0].sum(), 1e-9)
    chance = np.sqrt((shares * (1 - shares)) @ has)
    sides = []
    for side in (0, 1):
        ratio = (rates[side] + RARE_WORD) / (rates[1 - side] + RARE_WORD)
        typical = np.flatnonzero((ratio >= TYPICAL) & ((rates[side] - rates[1 - side]) * weights[0].sum() > 3 * chance))
        found: dict[str, str] = {}
        for word in typical[np.argsort(-ratio[typical], kind="stable")]:
            if len(np.unique(texts.unit[has[:, [word]].indices])) >= LEAST_UNITS:
                found.setdefault(texts.words[word].lower(), texts.words[word])
        sides.append(whole_words([*found.values()][: 4 * WORDS_SHOWN], texts.sample, WORDS_SHOWN))
    return sides


def _within(values: np.ndarray, member: np.ndarray) -> np.ndarray:
    """`values` less their means in each column of `member`, whose shape is (rows, sets)."""
    return values - member @ ((member / member.sum(0).clip(1)).T @ values)


def _rules(features: np.ndarray, member: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """The direction and the threshold that each start leads to."""
    count = min(_components(len(features)), features.shape[1])
    centred = _within(features, member)
    if not count or np.abs(centred).max() <= ROUNDING * np.abs(features).max():
        return
    _, sizes, axes = randomized_svd(centred, count, random_state=0)
    axes = axes[sizes > 1e-6 * sizes[0]]
    points = features @ axes.T
    with warnings.catch_warnings(action="ignore"):  # they are only starts, and need not converge
        independent = FastICA(min(2 * STARTS, len(axes)), random_state=0, max_iter=50).fit(centred @ axes.T).components_
    # A confounder that nearly settles the label varies little within classes, and lies along their difference.
    means = (member / member.sum(0)).T @ points
    between = np.linalg.svd(means - means.mean(0), full_matrices=False)[2][: min(len(means) - 1, 3)]
    for start in [*np.eye(len(axes))[:STARTS], *independent, *between]:
        direction, threshold = _fitted(points, member, _two_means(points @ start))
        if direction.any():
            yield direction @ axes, threshold


def _components(rows: int) -> int:
    return min(COMPONENTS, max(2, rows // 10))


def _two_means(values: np.ndarray) -> np.ndarray:
    """Whether each of `values` is above the cut that leaves the least variance on its two sides."""
    values = values - values.mean()
    ordered = np.sort(values)
    below = np.arange(1, len(values))
    explained = np.cumsum(ordered)[:-1] ** 2 / (below * below[::-1])
    explained[np.minimum(below, below[::-1]) < LEAST_SHARE * len(values)] = 0
    return (values > ordered[explained.argmax()]).astype(float)


def _fitted(points: np.ndarray, member: np.ndarray, kind: np.ndarray) -> tuple[np.ndarray, float]:
    """Expectation maximisation from each row's chance of being of `kind` 1, and then the rule that needs no class."""
    rows, width = points.shape
    sizes = member.sum(0)
    means = (member / sizes).T @ points
    centred = points - member @ means
    scatter = centred.T @ centred
    for _ in range(ROUNDS):
        shares = (kind @ member + 0.5) / (sizes + 1)
        sums = kind @ centred
        step = sums / (sizes @ (shares * (1 - shares)))  # from kind 0 to kind 1
        noise = (scatter - np.outer(step, sums)) / rows
        noise = (1 - SPHERICAL) * noise + (SPHERICAL * noise.trace() / width + 1e-9) * np.eye(width)
        direction = np.linalg.solve(noise, step)
        prior = (shares - 0.5) * (step @ direction) + special.logit(shares)
        kind = special.expit(centred @ direction + member @ prior)
    bases = means - np.outer(shares, step)  # each class's mean for kind 0
    base = sizes @ bases / rows
    between = (bases - base).T * sizes @ (bases - base) / rows
    direction = np.linalg.solve(noise + CLASS_NOISE * between, step)
    return direction, float((base + step / 2) @ direction - special.logit(sizes @ shares / rows))


def _as_stored(direction: np.ndarray, threshold: float, features: np.ndarray, sparse: bool) -> tuple[np.ndarray, float]:
    """The rule in whole numbers. What that drops of the average text's score comes off the threshold."""
    scale = LARGEST_WEIGHT / np.abs(direction).max()
    weights = np.round(scale * direction)
    if sparse:
        weights[np.argsort(-np.abs(direction) * features.std(0), kind="stable")[SPARSE_WEIGHTS:]] = 0
    return weights, round(float(scale * threshold - features.mean(0) @ (scale * direction - weights)), 2)


def _separation(score: np.ndarray, kind: np.ndarray, member: np.ndarray) -> float:
    varying = _within(kind.astype(float), member)
    # Where the kinds are nearly the classes, too few rows show what lies between them.
    if varying @ varying < 5:
        return 0.0
    gap = varying @ score / (varying @ varying)
    return float(gap / max(_within(score - gap * kind, member).std(), 1e-3 * abs(gap), 1e-9))


def _reach(trait: Found, member: np.ndarray) -> float:
    """The share of rows in whose class both kinds occur, but at least a third. A part of one class has little."""
    sizes = member.sum(0)
    shares = trait.kind @ member / sizes
    return max(1 / 3, float(sizes[np.minimum(shares, 1 - shares) >= LEAST_IN_A_CLASS].sum() / sizes.sum()))


def _correlation(one: Found, other: Found, member: np.ndarray) -> float:
    first, second = (_within(found.kind.astype(float), member) for found in (one, other))
    return float(abs(first @ second) / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-9))


def _after_search(trait: Found, tried: int, shape: tuple[int, ...]) -> Measure:
    """Its tie, with Bonferroni's p over all that were `tried`, for a `shape` of so many rows and classes.

    Where no gap fixes the direction, the fit may turn it toward the classes' chance difference. So the statistic gets
    a further degree of freedom for each component, as in Scheffé's test.
    """
    rows, classes = shape
    p = trait.tied.p
    if trait.separation < WIDE_GAP:
        further = (1 - trait.clarity) * _components(rows)
        p = special.chdtrc(classes - 1 + further, special.chdtri(classes - 1, p))
    return Measure(trait.tied.size, float(min(1.0, p * tried)))
