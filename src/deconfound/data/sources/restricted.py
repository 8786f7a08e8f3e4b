"""What to tell someone whose spec needs a corpus that cannot be shipped."""

import shlex
from pathlib import Path

from deconfound.errors import InputError
from deconfound.spec.bundled import bundled_specs
from deconfound.spec.study import Spec

_ACCESS = {
    "pitt": ("The Pitt corpus", "Apply to DementiaBank for it: https://talkbank.org/dementia/"),
    "adress": ("The ADReSS corpus", "Apply to DementiaBank for it: https://talkbank.org/dementia/"),
    "bios": ("Bias in Bios", "Get it from https://huggingface.co/datasets/LabHC/bias_in_bios"),
    "moji": ("The Moji corpus", "Get it as described at https://github.com/yanaiela/demog-text-removal"),
}


def require_corpus(spec: Spec) -> None:
    kind = spec.data.kind
    if kind not in _ACCESS:
        return
    path = Path(spec.data.model_dump()["path"])
    # Docker mounts an empty folder where the host's is missing.
    if path.is_file() or (path.is_dir() and any(path.iterdir())) or path.with_suffix(".zip").is_file():
        return
    name, access = _ACCESS[kind]
    study = f"specs/{spec.name}.yaml" if spec.name in bundled_specs() else "YOUR_SPEC.yaml"
    raise InputError(
        f"{name} is not at {path}.\n"
        f"{access}\n"
        "Put it there, or pass --set data.path=FOLDER. With Docker, mount it:\n"
        "  mkdir -p results .deconfound\n"
        f'  docker run -v "$PWD/data/{kind}:/app/data/{kind}:ro" -v "$PWD/results:/app/results" '
        f'-v "$PWD/.deconfound:/app/.deconfound" --user "$(id -u)" repro {shlex.quote(study)}\n'
        f"Meanwhile, specs/public/{_open_twin(spec)}.yaml runs the same protocol on open data.",
        "data.path",
    )


def _open_twin(spec: Spec) -> str:
    if spec.split.kind == "cross_validation":
        return "reviews_source_gap"
    kinds = {entry.kind for entry in spec.methods}
    return "reviews_" + next((kind for kind in ("dual_filter", "ecf", "dfl") if kind in kinds), "all_methods")
