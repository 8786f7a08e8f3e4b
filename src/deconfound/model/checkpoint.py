"""A pretrained checkpoint's files, on disk or on the hub, and the classes of its head. No torch."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from deconfound.errors import InputError, quoted
from deconfound.files import atomic, digest, file_digest, home
from deconfound.hub import snapshot
from deconfound.model.architectures import ARCHITECTURES, POOLERS, is_decoder
from deconfound.model.settings import Model

_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
_SETTINGS = (
    "config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
)
_POOLING = "1_Pooling/config.json"
# In order of preference.
_WEIGHTS = (
    ("model*.safetensors", "model.safetensors.index.json"),
    ("pytorch_model*.bin", "pytorch_model.bin.index.json"),
)
_WRAPPED = re.compile(r"(^|\.)_orig_mod\.|^module\.|^base_model\.model\.|\.base_layer\.")
# These number their positions from one past the padding token.
_POSITIONS_FROM_2 = ("roberta", "mpnet", "camembert", "longformer", "data2vec-text", "ibert", "luke", "xmod")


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
    vocabulary: int = 0  # the rows of its embedding; 0 if its config does not say
    decoder: bool = False
    labels: tuple[str, ...] = ()  # the classes of its own head, if it is a classifier

    def head_rows(self, classes: Sequence[str]) -> list[int] | None:
        """For each of `classes`, the row of the checkpoint's head that has its name. None if they do not match."""
        return matching_rows(self.labels, classes)


def pools_by_mean(folder: Path) -> bool:
    """False for a sentence encoder in `folder` that says it uses its first token."""
    file = folder / _POOLING
    pooling = json.loads(file.read_bytes()) if file.is_file() else {}
    return not (pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls")


def find_checkpoint(model: Model, refresh: bool = False) -> Checkpoint:
    """That of `model`, if it can be fine-tuned. One on the hub is downloaded once, or again on `refresh`."""
    folder = checkpoint_folder(model, refresh)
    config = read_config(folder)
    weights = _weights(folder)
    _check_kind(model, config)
    if (limit := longest_input(config)) and model.max_length > limit:
        raise InputError(f"this model reads at most {limit} tokens. Use {limit} or fewer.", "model.max_length")
    if model.lora and not find_spec("peft"):
        raise InputError("this needs peft. Run `pip install peft`.", "model.lora")
    if model.trained_layers(_layers(config)) > _layers(config):
        raise InputError(
            f"this model has {_layers(config)} blocks. Use that many or fewer, or all.", "model.train_layers"
        )
    pooling = [name for name in _pooling_files(model) if (folder / name).is_file()]
    files = tuple(sorted(weights + pooling + _matching(folder, _VOCABULARIES + _SETTINGS)))
    content_of = file_digest if _is_local(model) else _digest_of_download
    return Checkpoint(
        folder=folder,
        files=files,
        digest=digest({name: content_of(folder / name) for name in files}),
        revision=None if _is_local(model) else folder.name,
        model_type=config["model_type"],
        layers=_layers(config),
        width=config.get("hidden_size") or config.get("dim") or config.get("n_embd") or 0,
        weight_bytes=sum((folder / name).stat().st_size for name in weights),
        vocabulary=config.get("vocab_size") or 0,
        decoder=is_decoder(config),
        labels=own_labels(config),
    )


def _digest_of_download(file: Path) -> str:
    """A commit's files on the hub never change, so a process reads each once, unless it is fetched again."""
    return _digest_as_of(file, file.stat().st_mtime_ns)


@cache
def _digest_as_of(file: Path, modified: int) -> str:
    return file_digest(file)


def checkpoint_folder(model: Model, refresh: bool = False) -> Path:
    """That of `model`, once it is seen to hold a config, a tokenizer and weights. `refresh` asks the hub again."""
    folder = Path(model.name).absolute() if _is_local(model) else _snapshot(model, refresh)
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}. Give a model's folder, or its name on the hub.", "model.name")
    if (folder / "adapter_config.json").is_file() and not _weights(folder):
        raise InputError(f"{model.name} holds adapters alone. Save the model after merge_and_unload().", "model.name")
    for what, found in (
        ("config.json", _matching(folder, _SETTINGS[:1])),
        ("weights", _weights(folder)),
        ("tokenizer", _matching(folder, _VOCABULARIES)),
    ):
        if not found:
            raise InputError(
                f"{model.name} has no {what}. Save both the model and its tokenizer with save_pretrained.",
                "model.name",
            )
    _check_names(read_config(folder), _weight_names([folder / name for name in _weights(folder)]))
    return folder


def longest_input(config: dict[str, Any]) -> int | None:
    """In tokens, where the model of `config` has a limit."""
    positions = config.get("max_position_embeddings") or config.get("n_positions")
    if not positions or positions < 0 or not config.get("position_biased_input", True):
        return None
    return positions - 2 * any(kind in config["model_type"] for kind in _POSITIONS_FROM_2)


def _is_local(model: Model) -> bool:
    return Path(model.name).is_absolute() or Path(model.name).is_dir()


def _pooling_files(model: Model) -> list[str]:
    return [_POOLING] if model.train_layers == 0 else []


def _layers(config: dict[str, Any]) -> int:
    return config.get("num_hidden_layers") or config.get("n_layers") or config.get("n_layer") or 0


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[str]:
    names = (path.name for path in folder.iterdir() if path.is_file())
    return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]


def _weights(folder: Path) -> list[str]:
    return next(filter(None, (_matching(folder, patterns) for patterns in _WEIGHTS)), [])


def read_config(folder: Path) -> dict[str, Any]:
    """The `config.json` in `folder` as it is written. transformers would replace some of its values."""
    with suppress(ValueError):
        config = json.loads((folder / "config.json").read_bytes())
        if isinstance(config, dict) and "model_type" in config:
            return config
    raise InputError(f"{folder / 'config.json'} is not JSON with a model_type. Save the model again.", "model.name")


def _check_kind(model: Model, config: dict[str, Any]) -> None:
    if config.get("auto_map"):
        from transformers import CONFIG_MAPPING

        if config["model_type"] not in CONFIG_MAPPING:
            raise InputError(f"{model.name} needs its own code, which is never run. Use another model.", "model.name")
    if not model.pooler and (config["model_type"] not in POOLERS or own_labels(config)):
        raise InputError(
            "only a BERT or a DeBERTa that is not yet a classifier can do without its pooler. Remove this.",
            "model.pooler",
        )
    # An encoder that is made causal would classify from a first token that sees nothing.
    if config.get("is_encoder_decoder") or (config.get("is_decoder") and not is_decoder(config)):
        raise InputError(
            f"{model.name} generates text from another. Use an encoder such as BERT, or a decoder such as GPT-2.",
            "model.name",
        )


def _weight_names(files: list[Path]) -> list[str]:
    """Those of safetensors files. Others are checked when they are loaded."""
    names = []
    for file in (file for file in files if file.suffix == ".safetensors"):
        try:
            names += safe_open(file, "numpy").keys()
        except SafetensorError as error:
            raise InputError(f"{file} is damaged ({error}). Download or save it again.", "model.name") from None
    return names


def _check_names(config: dict[str, Any], names: list[str]) -> None:
    if wrapped := [name for name in names if _WRAPPED.search(name)]:
        raise InputError(
            f"its weights were saved within a wrapper, with names such as {quoted(wrapped[0], 90)}, so transformers "
            "would draw random ones. Save the model itself: `_orig_mod` of a compiled one, `module` of a parallel "
            "one, or `merge_and_unload()` of one with adapters.",
            "model.name",
        )
    if architecture := ARCHITECTURES.get(config["model_type"]):
        block = re.compile(rf"(?:^|\.){re.escape(architecture.blocks)}\.(\d+)\.")
        present = {int(found[1]) for name in names if (found := block.search(name))}
        if present and (absent := set(range(_layers(config))) - present):
            raise InputError(
                f"its config.json has {_layers(config)} layers, and its weights lack layer {min(absent) + 1}. "
                "Download or save it again.",
                "model.name",
            )


def _snapshot(model: Model, refresh: bool) -> Path:
    # The hub's cache cannot tell a whole download from an interrupted one, so a receipt says which it was.
    receipt = home() / "models" / f"{digest(model.name, model.revision, *_pooling_files(model))}.json"
    with suppress(OSError, ValueError):
        folder, names = json.loads(receipt.read_text())
        if not refresh and all(Path(folder, name).is_file() for name in names):
            return Path(folder)
    folder = _download(model)
    with suppress(OSError), atomic(receipt) as partial:
        partial.write_text(json.dumps([str(folder), [path.name for path in folder.iterdir() if path.is_file()]]))
    return folder


def _download(model: Model) -> Path:
    for weights in _WEIGHTS:
        patterns = [*weights, *_VOCABULARIES, *_SETTINGS, *_pooling_files(model), "deconfound.json"]
        folder = snapshot(model.name, model.revision, patterns, "model", "model.name")
        if _weights(folder):
            break
    return folder


def matching_rows(labels: Sequence[str], classes: Sequence[str]) -> list[int] | None:
    """The place of each of `classes` among `labels`, in any letter case. Of two and two, one name settles both."""
    names = [label.strip().casefold() for label in labels]
    wanted = [name.strip().casefold() for name in classes]
    rows = [names.index(name) if names.count(name) == 1 else -1 for name in wanted]
    if len(names) == len(rows) == 2 and rows.count(-1) == 1:
        rows[rows.index(-1)] = 1 - max(rows)
    return rows if rows and -1 not in rows and len(set(rows)) == len(rows) else None


def head_labels(config: dict[str, Any]) -> tuple[str, ...]:
    """The class of each output, by the `config` of a checkpoint. Real names are preferred to LABEL_0 and its like."""
    by_output = {int(code): str(name) for code, name in (config.get("id2label") or {}).items()}
    by_name = {int(code): str(name) for name, code in (config.get("label2id") or {}).items()}
    outputs = range(len(by_output) or len(by_name) or config.get("num_labels") or 2)
    unnamed = tuple(f"LABEL_{code}" for code in outputs)
    found = [tuple(names[code] for code in outputs) for names in (by_output, by_name) if set(names) == set(outputs)]
    named = [names for names in found if names != unnamed]
    if len(named) == 2 and matching_rows(*named) not in (None, list(outputs)):
        raise InputError("id2label and label2id in its config.json disagree. Correct one.", "model.name")
    return named[0] if named else unnamed


def own_labels(config: dict[str, Any]) -> tuple[str, ...]:
    """As `head_labels`, or none unless `config` is that of a text classifier."""
    classifies = any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or ())
    return head_labels(config) if classifies else ()
