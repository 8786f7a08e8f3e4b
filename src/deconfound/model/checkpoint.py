"""Finding a pretrained checkpoint's files, on disk or on the hub. No torch."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from deconfound.errors import InputError, quoted
from deconfound.files import atomic, digest, file_digest, home
from deconfound.spec.study import Model

_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
_SETTINGS = (
    "config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
)
# In order of preference.
_WEIGHTS = (
    ("model*.safetensors", "model.safetensors.index.json"),
    ("pytorch_model*.bin", "pytorch_model.bin.index.json"),
)


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    files: tuple[str, ...]
    digest: str
    revision: str | None
    model_type: str
    layers: int
    width: int
    weight_bytes: int


def find_checkpoint(model: Model, refresh: bool = False) -> Checkpoint:
    """A hub model is downloaded once, and then read from disk until `refresh`."""
    local = Path(model.name).is_absolute() or Path(model.name).is_dir()
    folder = Path(model.name).absolute() if local else _snapshot(model, refresh)
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}. Give a model's folder, or its name on the hub.", "model.name")
    weights = _weights(folder)
    for what, found in (
        ("config.json", _matching(folder, _SETTINGS[:1])),
        ("weights", weights),
        ("tokenizer", _matching(folder, _VOCABULARIES)),
    ):
        if not found:
            raise InputError(
                f"{model.name} has no {what}. Save both the model and its tokenizer with save_pretrained.",
                "model.name",
            )
    config = _config(folder)
    _check_encoder(model, config)
    _check_length(model, config)
    _check_weights([folder / name for name in weights])
    files = tuple(sorted(weights + _matching(folder, _VOCABULARIES + _SETTINGS)))
    return Checkpoint(
        folder=folder,
        files=files,
        digest=digest({name: file_digest(folder / name) for name in files}),
        revision=None if local else folder.name,
        model_type=config["model_type"],
        layers=config.get("num_hidden_layers") or config.get("n_layers") or config.get("n_layer") or 0,
        width=config.get("hidden_size") or config.get("dim") or config.get("n_embd") or 0,
        weight_bytes=sum((folder / name).stat().st_size for name in weights),
    )


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[str]:
    names = (path.name for path in folder.iterdir() if path.is_file())
    return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]


def _weights(folder: Path) -> list[str]:
    return next(filter(None, (_matching(folder, patterns) for patterns in _WEIGHTS)), [])


def _config(folder: Path) -> dict[str, Any]:
    with suppress(ValueError):
        config = json.loads((folder / "config.json").read_bytes())
        if isinstance(config, dict) and "model_type" in config:
            return config
    raise InputError(f"{folder / 'config.json'} is not JSON with a model_type. Save the model again.", "model.name")


def _check_encoder(model: Model, config: dict[str, Any]) -> None:
    generative = any(name.endswith(("CausalLM", "LMHeadModel")) for name in config.get("architectures") or ())
    if generative or config.get("is_encoder_decoder") or config.get("is_decoder"):
        raise InputError(f"{model.name} generates text. Use an encoder, such as BERT or RoBERTa.", "model.name")


def _check_weights(files: list[Path]) -> None:
    for file in (file for file in files if file.suffix == ".safetensors"):
        try:
            safe_open(file, "numpy")
        except SafetensorError as error:
            raise InputError(f"{file} is damaged ({error}). Download or save it again.", "model.name") from None


def _check_length(model: Model, config: dict[str, Any]) -> None:
    positions = config.get("max_position_embeddings")
    if positions and config.get("position_biased_input", True):
        limit = positions - 2 * ("roberta" in config["model_type"])  # RoBERTa's positions start at 2
        if model.max_length > limit:
            raise InputError(f"this model reads at most {limit} tokens. Use {limit} or fewer.", "model.max_length")


def _snapshot(model: Model, refresh: bool) -> Path:
    # The hub's cache cannot tell a whole download from an interrupted one, so a receipt says which it was.
    receipt = home() / "models" / f"{digest(model.name, model.revision)}.json"
    with suppress(OSError, ValueError):
        folder, names = json.loads(receipt.read_text())
        if not refresh and all(Path(folder, name).is_file() for name in names):
            return Path(folder)
    folder = _download(model)
    with suppress(OSError), atomic(receipt) as partial:
        partial.write_text(json.dumps([str(folder), [path.name for path in folder.iterdir() if path.is_file()]]))
    return folder


def _download(model: Model) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    from huggingface_hub import snapshot_download

    try:
        for weights in _WEIGHTS:
            patterns = [*weights, *_VOCABULARIES, *_SETTINGS]
            folder = Path(snapshot_download(model.name, revision=model.revision, allow_patterns=patterns))
            if _weights(folder):
                break
    except Exception as error:  # the hub's client passes on the errors of its HTTP library
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:160]
        raise InputError(
            f"{quoted(model.name, 200)} is not a folder, and the hub did not give it ({cause}).\n"
            "Check the name and revision. For a machine with no network, run `deconfound fetch` beforehand.",
            "model.name",
        ) from None
    return folder
