"""Pairs of texts that are nearly the same, found in time that grows linearly with the words."""

import unicodedata
import zlib
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from scipy.sparse import csr_array, vstack

# Texts of fewer words than this are often the same by chance.
FEWEST_WORDS = 4
# Edited copies have at least this many word pairs, and share this much of them: two changed words in fourteen.
FEWEST_PAIRS = 10
SHARED_PAIRS = 0.7
# A word pair that is in this share of the texts, and in this many, is boilerplate and says nothing of copying.
_COMMON_SHARE = 0.05
_COMMON_COUNT = 20
# Texts at the threshold meet in one of these bands of two min-hashes with a chance of 99.6%.
_BANDS = 16
_BITS = 22
_CHUNK = 1_000_000

# Links, addresses, handles, the mark of a retweet, and HTML's entities.
_NOT_WORDS = regex.compile(
    r"(?:https?://|www\.)[!-~]*|(?<![!-~])[!-~]{0,64}?\w\.[a-z]{2,}/[!-~]*|[a-z0-9.+_-]{0,64}@[a-z0-9._-]+|^rt$|&#?\w+;"
)
# In scripts that have no spaces, each character counts as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]|\p{{L}}[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]*", regex.VERSION1)


def near_copies(texts: np.ndarray) -> Iterator[np.ndarray]:
    """Two arrays of links between positions in `texts`, each of shape (2, links).

    The first links texts that have the same words, whatever their links, handles, numbers and punctuation. The
    second links longer texts in which a few words differ.
    """
    wordings = []
    lengths = []
    word_pairs = []
    for rows, words, counts in _words(texts):
        place = np.arange(len(words)) - (np.cumsum(counts) - counts)[rows]
        wording = np.zeros(len(counts), np.uint64)
        np.add.at(wording, rows, _mixed(words, place.astype(np.uint64)))
        wordings.append(wording)
        lengths.append(counts)
        before = np.where(place == 0, np.uint64(0), np.roll(words, 1))
        word_pairs.append(_sets(rows, _mixed(words, before), len(counts)))
    long_enough = np.flatnonzero(np.concatenate(lengths) >= FEWEST_WORDS)
    _, first, same = np.unique(np.concatenate(wordings)[long_enough], return_index=True, return_inverse=True)
    distinct = long_enough[first]
    yield np.stack([long_enough, distinct[same]])

    sets = vstack(word_pairs, format="csr")
    word_pairs.clear()
    sets = sets[distinct]
    yield distinct[_similar(sets)]


def word_sets(texts: np.ndarray) -> csr_array:
    """A row for each of `texts`, which is true in a column for each of its words."""
    return vstack([_sets(rows, _mixed(words, words), len(counts)) for rows, words, counts in _words(texts)], "csr")


def _words(texts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each run of texts: the text that each word is in, each word's hash, and each text's number of words."""

    @lru_cache(maxsize=100_000)
    def hashes(token: str) -> list[int]:
        plain = _NOT_WORDS.sub(" ", unicodedata.normalize("NFKC", token).casefold())
        return [zlib.crc32(word.encode()) for word in _WORD.findall(plain.replace("'", "").replace("\u2019", ""))]

    for chunk in _chunks(np.fromiter(map(len, texts), np.int64, len(texts))):
        # Splitting at spaces is quick, and leaves only the distinct tokens to Python.
        split = pc.utf8_split_whitespace(pa.array(texts[chunk], pa.large_string()))
        tokens = split.flatten().dictionary_encode()
        known = pa.array([hashes(token) for token in tokens.dictionary.to_pylist()], pa.list_(pa.uint64()))
        words = known.take(tokens.indices)
        rows = np.repeat(split.value_parent_indices().to_numpy(), words.value_lengths().to_numpy())
        yield rows, words.flatten().to_numpy(), np.bincount(rows, minlength=len(split))


def _chunks(sizes: np.ndarray) -> list[slice]:
    """Runs of items whose sizes add up to about `_CHUNK`, which bounds the memory."""
    starts = np.unique(np.cumsum(sizes) // _CHUNK, return_index=True)[1]
    return [slice(start, end) for start, end in pairwise([*starts, len(sizes)])]


def _mixed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One hash of two 32-bit numbers, by SplitMix64's last step."""
    mixed = (first << 32) | second
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> 31)


def _sets(rows: np.ndarray, hashes: np.ndarray, count: int) -> csr_array:
    places = (rows.astype(np.int32), (hashes >> (64 - _BITS)).astype(np.int32))
    return csr_array((np.ones(len(rows), bool), places), shape=(count, 1 << _BITS))


def _similar(sets: csr_array) -> np.ndarray:
    """Links between rows that share most of their uncommon members. It takes the common ones out of `sets`."""
    frequency = np.zeros(sets.shape[1], np.int32)
    runs = [slice(start, start + _CHUNK) for start in range(0, sets.nnz, _CHUNK)]
    for run in runs:
        np.add.at(frequency, sets.indices[run], np.int32(1))
    by_collision = 2 * sets.nnz / sets.shape[1]
    most = max(_COMMON_COUNT, _COMMON_SHARE * sets.shape[0]) + by_collision
    for run in runs:
        sets.data[run] = frequency[sets.indices[run]] <= most
    sets.eliminate_zeros()
    sizes = np.diff(sets.indptr)
    links = _candidates(sets, sizes)
    larger = sizes[links].max(0)
    shared = np.zeros(len(larger), np.int64)
    for chunk in _chunks(larger):
        shared[chunk] = np.diff(sets[links[0, chunk]].multiply(sets[links[1, chunk]]).indptr)
    return links[:, shared >= SHARED_PAIRS * larger]


def _candidates(sets: csr_array, sizes: np.ndarray) -> np.ndarray:
    """Rows that agree in a band of min-hashes. Each is paired with the next only, so a band gives few pairs."""
    filled = np.flatnonzero(sizes)
    long_enough = sizes[filled] >= FEWEST_PAIRS
    rows = filled[long_enough]
    if len(rows) < 2:
        return np.zeros((2, 0), np.int64)
    members = sets.indices.astype(np.int32, copy=False).view(np.uint32)
    found = []
    for multipliers in np.random.default_rng(0).integers(1 << 31, size=(_BANDS, 2), dtype=np.uint32) * 2 + 1:
        least = [np.minimum.reduceat(members * multiplier, sets.indptr[filled]) for multiplier in multipliers]
        band = _mixed(*(one[long_enough].astype(np.uint64) for one in least))
        order = np.argsort(band, kind="stable")
        met = np.flatnonzero(np.diff(band[order]) == 0)
        first = rows[order[met]]
        second = rows[order[met + 1]]
        alike = np.minimum(sizes[first], sizes[second]) >= SHARED_PAIRS * np.maximum(sizes[first], sizes[second])
        found.append((first * len(sizes) + second)[alike])
    return np.stack(np.divmod(np.unique(np.concatenate(found)), len(sizes)))
