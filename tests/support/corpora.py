"""Made-up corpora, written in the layouts of the real ones."""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the outside test files (../shared/data) are absent")

CLASS_WORDS = [["bad", "awful", "poor"], ["good", "great", "fine"], ["plain", "usual", "fair"]]
GROUP_WORDS = [["film", "actor", "scene"], ["phone", "screen", "battery"], ["soup", "waiter", "menu"]]
FILLER = ["the", "a", "was", "is", "and", "very", "quite", "this", "that", "it", "so", "we", "saw", "had", "today"]
WORDS = [word for words in (*CLASS_WORDS, *GROUP_WORDS, FILLER) for word in words]


def sentence(rng, label, group, classes=2):
    """It always shows the group, and usually the class."""
    shown = label if rng.random() < 0.85 else rng.integers(classes)
    words = [*rng.choice(CLASS_WORDS[shown], 2), *rng.choice(GROUP_WORDS[group], 2)]
    return " ".join(rng.permutation([*words, *rng.choice(FILLER, rng.integers(3, 8))]))


def notes(rows=480, classes=2, groups=2):
    return _notes(rows, classes, groups).copy()


@cache
def _notes(rows, classes, groups):
    rng, index = np.random.default_rng(0), np.arange(rows)
    label, group = index // 2 % classes, index // (2 * classes) % groups
    texts = [sentence(rng, y, z, classes) for y, z in zip(label, group, strict=True)]
    return pd.DataFrame({"note": texts, "y": label, "z": group, "patient": [f"P{n // 2:04}" for n in index]})


def transcript(text, sex="female", diagnosis="Control"):
    return (
        "@UTF8\n@Begin\n@Languages:\teng\n@Participants:\tPAR Participant, INV Investigator\n"
        f"@ID:\teng|Pitt|PAR|67;|{sex}|{diagnosis}||Participant|12||\n@ID:\teng|Pitt|INV|||||Investigator|||\n"
        f"*INV:\ttell me what you see . \x150_900\x15\n*PAR:\t{text} . \x15900_2000\x15\n%mor:\tn|wrong\n@End\n"
    )


def write_pitt(root, people=80):
    """Participant 7000 + n has two visits."""
    rng = np.random.default_rng(0)
    for person in range(people):
        label, group = person % 2, person // 2 % 2
        diagnosis = "Control" if not label else "MCI" if person % 10 == 9 else "ProbableAD"
        folder = root / "Pitt" / ("Control", "Dementia")[label] / "cookie"
        folder.mkdir(parents=True, exist_ok=True)
        for visit in (2, 10):
            text = f"{sentence(rng, label, group)} {'earlier' if visit == 2 else 'latest'}"
            (folder / f"{7000 + person}-{visit}.cha").write_text(transcript(text, ("male", "female")[group], diagnosis))
    return root


def write_adress(root, people=40):
    rng = np.random.default_rng(0)
    for label, name in enumerate(("cc", "cd")):
        folder = root / "train" / "transcription" / name
        folder.mkdir(parents=True)
        lines = ["ID   ; age ; gender ; mmse"]
        for person in range(label, people, 2):
            group = person // 2 % 2
            (folder / f"S{person:03}.cha").write_text(transcript(sentence(rng, label, group), sex=""))
            lines.append(f"S{person:03} ;  70 ; {('male', 'female')[group]:<6} ; NA")
        (root / "train" / f"{name}_meta_data.txt").write_text("\n".join(lines) + "\n")
    return root


def write_bios(root, form, rows=300):
    root.mkdir(parents=True, exist_ok=True)
    table, titles = notes(rows, classes=3), ["accountant", "nurse", "yoga_teacher"]
    parts = {"train": table[: rows // 2], "dev": table[rows // 2 : rows * 2 // 3], "test": table[rows * 2 // 3 :]}
    if form == "pkl":
        start = "She is a nurse."
        records = [
            {"raw": f"{start} {r.note}", "start_pos": len(start), "title": titles[r.y], "gender": "MF"[r.z], "bio": ""}
            for r in table.itertuples()
        ]
        (root / "BIOS.pkl").write_bytes(pickle.dumps(records))
    for name, part in parts.items():
        if form == "parquet":
            columns = {
                "hard_text": part["note"],
                "profession": part["y"].map([0, 13, 27].__getitem__),
                "gender": part["z"],
            }
            pd.DataFrame(columns).to_parquet(root / f"{name}-00000-of-00001.parquet")
        elif form == "pickle":
            records = [{"hard_text_untokenized": r.note, "p": titles[r.y], "g": "mf"[r.z]} for r in part.itertuples()]
            (root / f"{name}.pickle").write_bytes(pickle.dumps(records))
    return root


def write_moji(root, numbered=False):
    root.mkdir(parents=True, exist_ok=True)
    for (label, group), rows in notes().groupby(["y", "z"]):
        lines = [
            " ".join(str(WORDS.index(word)) for word in text.split()) if numbered else text for text in rows["note"]
        ]
        (root / f"{('neg', 'pos')[label]}_{('neg', 'pos')[group]}").write_text("\n".join(lines) + "\n")
    if numbered:
        (root / "vocab").write_text("\n".join(WORDS) + "\n")
    return root
