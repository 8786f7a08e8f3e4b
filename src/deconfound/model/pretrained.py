"""The one way in from a checkpoint's folder: texts to rows, weights to classifiers, and a classifier to a folder."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING, AutoConfig, AutoModelForSequenceClassification

from deconfound.data.word_pairs import Rewording
from deconfound.errors import InputError
from deconfound.model.architectures import ARCHITECTURES, is_decoder
from deconfound.model.checkpoint import matching_rows, own_labels, pools_by_mean, read_config
from deconfound.model.classifier import Classifier, Faults
from deconfound.model.layers import bypass_pooler, bypassed_weights, pool_as_sentence_encoder
from deconfound.model.rows import Rows
from deconfound.model.settings import Model
from deconfound.model.store import Store
from deconfound.model.tokens import load_tokenizer, save_tokenizer, scrubbing, tokenise
from deconfound.model.windows import Text

# A model that trains in full is loaded once if it is up to this size. A larger one is not held twice.
HELD_BYTES = 128 * 1024**2
# The key of a saved config.json that says how its texts were read.
READING = "deconfound_reading"


@dataclass(frozen=True, eq=False)
class Pretrained:
    """The checkpoint in `folder`. It keeps its weights and the tokens of the texts that it has read."""

    folder: Path
    settings: Model
    device: str = "cpu"
    bf16: bool = False
    store: Store | None = None
    _tokens: dict[Text, list[np.ndarray]] = field(default_factory=dict, init=False, repr=False)
    _held: list[tuple[Classifier, list[str]]] = field(default_factory=list, init=False, repr=False)
    _faults: Faults = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.folder, self.settings)

    @cached_property
    def config(self) -> Any:
        return load_config(self.folder)

    def rows(self, texts: Sequence[Text], *codes: np.ndarray) -> Rows:
        """`texts` as rows of weight 1. `codes` are their label, confounder and unit, which are 0 if left out."""
        return tokenise(self.tokenizer, texts, self.settings, self.config, self.device, codes, self._tokens)

    def classifier(self, outputs: int, seed: int, classes: Sequence[str] = ()) -> Classifier:
        """A copy of the pretrained model with this many `outputs`. What the checkpoint lacks is drawn from `seed`.

        So is the head, unless the checkpoint has one with the names of `classes`.
        """
        template, new = self._template()
        classifier = template.copy()
        generator = torch.Generator().manual_seed(seed ^ 2**31)  # the head has the seed itself
        for name, layer in classifier.model.named_modules():
            if f"{name}.weight" in new and isinstance(layer, nn.Linear) and layer.weight.requires_grad:
                classifier.draw(layer, generator)
        classifier.renew_head(outputs, seed)
        rows = matching_rows(own_labels(read_config(self.folder)), classes)
        if rows and len(rows) == outputs and f"{template.head_name}.weight" not in new:
            classifier.head.load_state_dict({name: value[rows] for name, value in template.head.state_dict().items()})
        return classifier

    def _template(self) -> tuple[Classifier, list[str]]:
        """The model that every fit copies, and the names of its weights that the checkpoint lacks."""
        if self._held:
            with suppress(InputError):
                self._held[0][0].require_intact()
                return self._held[0]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            model, new = load_model(self.folder)
        config = read_config(self.folder)
        if config.get("pad_token_id") is None or is_decoder(config):
            model.config.pad_token_id = self.tokenizer.pad_token_id
        architecture = ARCHITECTURES.get(config["model_type"])
        if not self.settings.pooler:
            bypass_pooler(model)
        elif self.settings.train_layers == 0 and architecture and architecture.layout and not own_labels(config):
            pool_as_sentence_encoder(model, pools_by_mean(self.folder))
        template = Classifier(model.to(self.device), self.bf16, self.settings, self.store, self._faults)
        small = sum(weight.nbytes for weight in model.parameters()) <= HELD_BYTES
        self._held[:] = [(template, new)] if small or template.frozen_weights else []
        return template, new

    def save(
        self, classifier: Classifier, folder: Path, classes: Sequence[str], rewording: Rewording | None = None
    ) -> None:
        """Writes `classifier` to `folder` as an ordinary transformers checkpoint of `classes`, with its tokenizer.

        That replaces any words that `rewording` does.
        """
        classifier.require_intact()
        config = classifier.model.config
        config.id2label = dict(enumerate(classes))
        config.label2id = {name: code for code, name in enumerate(classes)}
        config.problem_type = "single_label_classification"  # a pipeline would keep the base model's sigmoid
        setattr(config, READING, self.settings.model_dump(include={"max_length", "long_texts"}))
        weights = None if self.settings.pooler else bypassed_weights(classifier.model)
        classifier.model.save_pretrained(folder, state_dict=weights)
        tokenizer = self.tokenizer
        if rewording and rewording.neutral is not None:
            tokenizer = scrubbing(tokenizer, rewording.words.pattern.pattern, rewording.neutral)
        save_tokenizer(tokenizer, folder, self.settings)
        for file in folder.glob("*.safetensors"):  # they are written for their owner alone
            file.chmod((folder / "config.json").stat().st_mode)


def load_config(folder: Path) -> Any:
    """That of the checkpoint in `folder`. None of a checkpoint's own code is ever run."""
    try:
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except ValueError as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"transformers cannot read this model by itself ({cause}).", "model.name") from None


def load_model(folder: Path) -> tuple[Any, list[str]]:
    """The classifier in `folder`, in float32, and the names of the weights above its blocks that were not there."""
    config = load_config(folder)
    if type(config) not in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        raise InputError(f"transformers has no text classifier for {config.model_type!r} models.", "model.name")
    model, report = AutoModelForSequenceClassification.from_pretrained(
        folder,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
        use_kernels=False,  # on CUDA, transformers would fetch code from the hub and run it in place of layers
        trust_remote_code=False,
    )
    new = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    new &= {name for name, _ in model.named_parameters()}
    prefix = f"{model.base_model_prefix}."
    if body := sorted(name for name in new if name.startswith(prefix) and ".pooler." not in name):
        raise InputError(
            f"{len(body)} of the weights that its config.json calls for are missing or of another shape, such as "
            f"{body[0]!r}. Save the model again with save_pretrained, outside any wrapper such as torch.compile.",
            "model.name",
        )
    return model, sorted(new)
