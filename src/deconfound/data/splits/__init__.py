"""The protocols: each divides units first, then draws rows."""

from deconfound.data.corpus import Corpus
from deconfound.data.splits.cross_validation import cross_validation_splits
from deconfound.data.splits.holdout import holdout_splits
from deconfound.data.splits.shift import shift_splits
from deconfound.data.splits.split import Splits
from deconfound.spec.split import Holdout, Protocol, Shift


def make_splits(corpus: Corpus, protocol: Protocol, seeds: list[int]) -> Splits:
    if isinstance(protocol, Shift):
        return shift_splits(corpus, protocol, seeds)
    if isinstance(protocol, Holdout):
        return holdout_splits(corpus, protocol, seeds)
    return cross_validation_splits(corpus, protocol, seeds)
