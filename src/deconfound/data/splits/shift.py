"""The `shift` protocol: training and validation at each `alpha_train`, and one test pool a seed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deconfound.data.corpus import MISSING, PARTS, Corpus
from deconfound.data.splits.divide import apportion, by_cell, divide, first_of_each
from deconfound.data.splits.split import Draw, Split, Splits, require_binary
from deconfound.errors import InputError
from deconfound.spec.split import Shift

# Rows by part and then by cell, each shuffled.
Pools = list[list[np.ndarray]]


@dataclass(frozen=True)
class _Shortage:
    draw: Draw
    part: int
    cell: int
    needed: int
    available: int


def shift_splits(corpus: Corpus, protocol: Shift, seeds: list[int]) -> Splits:
    require_binary(corpus, "the shift protocol", "use `kind: holdout`", "split.kind")
    pools = {seed: _pools(corpus, protocol, seed) for seed in seeds}
    _require_every_cell(corpus, protocol)
    if shortage := _shortage(protocol, pools):
        raise _too_small(corpus, protocol, seeds, shortage)
    items = [
        Split.of(corpus, Draw(alpha, seed), _draw(protocol, alpha, seed, pools[seed]))
        for alpha in protocol.alpha_train
        for seed in seeds
    ]
    unknown = int((corpus.cell == MISSING).sum())
    return Splits(items, [f"{unknown:,} rows are left out: empty confounder."] if unknown else [])


def _pools(corpus: Corpus, protocol: Shift, seed: int) -> Pools:
    rng = np.random.default_rng(seed)
    known = np.flatnonzero(corpus.cell != MISSING)
    if protocol.overlap == "allow":
        return [by_cell(rng.permutation(known), corpus.cell, 4) for _ in PARTS]
    sizes = (protocol.train, protocol.validation, protocol.test)
    part = divide(corpus.unit[known], corpus.cell[known], sizes, rng)
    return [by_cell(rng.permutation(known[part == index]), corpus.cell, 4) for index in range(3)]


def _wanted(protocol: Shift, alpha: float) -> list[np.ndarray]:
    probabilities = np.clip(protocol.probabilities(alpha), 0, 1).ravel()
    return [
        apportion(protocol.train, probabilities),
        apportion(protocol.validation, probabilities),
        np.full(4, protocol.test // 4),
    ]


def _draw(protocol: Shift, alpha: float, seed: int, pools: Pools) -> list[np.ndarray]:
    wanted = _wanted(protocol, alpha)
    train = []
    for cell, (pool, count) in enumerate(zip(pools[0], wanted[0], strict=True)):
        if protocol.overlap == "allow":
            train.append(np.random.default_rng([seed, cell]).choice(pool, count))
        else:
            # With `replace`, a short cell is cycled through, so no row repeats before all have been used.
            train.append(np.resize(pool, count))
    return [np.concatenate(train), first_of_each(pools[1], wanted[1]), first_of_each(pools[2], wanted[2])]


def _require_every_cell(corpus: Corpus, protocol: Shift) -> None:
    for cell in range(4):
        units = len(np.unique(corpus.unit[corpus.cell == cell]))
        if units < 3:
            raise InputError(
                f"the cell {corpus.cell_name(cell)} has {units} units, and training, validation and test each "
                "need one. Add data of that kind, or use `kind: holdout`.",
                "split",
            )
    for alpha in protocol.alpha_train:
        for name, wanted in zip(PARTS, _wanted(protocol, alpha), strict=True):
            if not wanted.all():
                raise InputError(
                    f"at alpha_train {alpha:g}, {getattr(protocol, name)} rows leave none for the cell "
                    f"{corpus.cell_name(int(wanted.argmin()))}. Use more rows, or an alpha nearer to 1.",
                    f"split.{name}",
                )


def _shortage(protocol: Shift, pools: dict[int, Pools]) -> _Shortage | None:
    exact = not protocol.replace and protocol.overlap == "forbid"
    for alpha in protocol.alpha_train:
        for part, wanted in enumerate(_wanted(protocol, alpha)):
            for seed, pool in pools.items():
                for cell, rows in enumerate(pool[part]):
                    needed = int(wanted[cell]) if exact and part < 2 else 1
                    if len(rows) < needed:
                        return _Shortage(Draw(alpha, seed), part, cell, needed, len(rows))
    return None


def largest_fit(corpus: Corpus, protocol: Shift, seeds: list[int], shrink: Sequence[str] = PARTS) -> Shift | None:
    """The protocol with the sizes named in `shrink` scaled down together, until every seed's cells suffice.

    The division follows the proportions of the sizes, so it is their sum that a cell limits.
    """
    totals = np.bincount(corpus.cell[corpus.cell != MISSING], minlength=4)
    demand = np.max([np.ravel(protocol.probabilities(alpha)) for alpha in protocol.alpha_train], axis=0)
    sizes = {name: getattr(protocol, name) for name in shrink}
    room = (totals / demand).min() - sum(getattr(protocol, name) for name in PARTS if name not in shrink)
    scale = min(1.0, room / sum(sizes.values()))
    for _ in range(100):
        smaller = protocol.model_copy(update={name: max(0, int(size * scale)) for name, size in sizes.items()})
        if not all(wanted.all() for alpha in smaller.alpha_train for wanted in _wanted(smaller, alpha)):
            break
        if not _shortage(smaller, {seed: _pools(corpus, smaller, seed) for seed in seeds}):
            return smaller
        scale *= 0.98
    return None


def _too_small(corpus: Corpus, protocol: Shift, seeds: list[int], shortage: _Shortage) -> InputError:
    name, rows = PARTS[shortage.part], corpus.cell == shortage.cell
    remedy = f"Give {name} a larger share of the three sizes, or add units to that cell."
    if shortage.available and not protocol.replace:
        remedy = "Set `replace: true` to repeat training rows."
        fit = largest_fit(corpus, protocol, seeds, ["train"])
        if fit is None or fit.train < fit.validation:
            fit = largest_fit(corpus, protocol, seeds) or fit
        if fit:
            remedy = (
                f"The largest sizes that fit are train: {fit.train}, validation: "
                f"{fit.validation}, test: {fit.test}. Or set `replace: true` to repeat training rows."
            )
    return InputError(
        f"the cell {corpus.cell_name(shortage.cell)} is too small. With {shortage.draw}, {name} needs "
        f"{shortage.needed:,} of its rows and gets {shortage.available:,} (the cell has {rows.sum():,} rows "
        f"in {len(np.unique(corpus.unit[rows])):,} units).\n{remedy}",
        f"split.{name}",
    )
