"""A classifier: a frozen part, a part that trains, and a head, which together are one transformers model."""

import copy
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from deconfound.errors import InputError, MethodWarning
from deconfound.model.architectures import ARCHITECTURES, Architecture
from deconfound.model.fast.agreement import disagreement, evaluating
from deconfound.model.fast.padded import PaddedPass
from deconfound.model.fast.processor import arithmetic, side_by_side
from deconfound.model.fast.unpadded import UnpaddedPass
from deconfound.model.frozen import FrozenPart
from deconfound.model.layers import architecture_of, copy_sharing, top_modules
from deconfound.model.rows import Inputs, Rows
from deconfound.model.settings import Model
from deconfound.model.store import Store

# What our forward pass got wrong, if anything, for each make of model.
Faults = dict[object, str | None]


@dataclass(frozen=True, eq=False)
class Output:
    logits: np.ndarray  # (rows, classes)
    features: np.ndarray  # (rows, width): the head's input

    @property
    def prediction(self) -> np.ndarray:
        return self.logits.argmax(1)

    @property
    def probabilities(self) -> np.ndarray:
        """In float64, so that confident rows do not tie."""
        return torch.from_numpy(self.logits.astype(np.float64)).softmax(1).numpy()


class Classifier:
    """Copies share the frozen weights, which nothing may change.

    Args:
        model: An `AutoModelForSequenceClassification`.
        bf16: Whether the encoder computes in bf16.
        settings: Which layers train, and how. By default all do.
        store: Where the frozen part keeps its output. Without one, it is computed each time.
        faults: What `choose_pass` has found on other classifiers of the same checkpoint, and adds to.
    """

    def __init__(
        self,
        model: Any,
        bf16: bool = False,
        settings: Model | None = None,
        store: Store | None = None,
        faults: Faults | None = None,
    ) -> None:
        self.model = model
        self.bf16 = bf16
        self.settings = settings or Model(train_layers="all")
        outputs = model.config.num_labels
        linear = [name for name, module in model.named_modules() if getattr(module, "out_features", 0) == outputs]
        self.head_name = linear[-1]
        trained = self.settings.train_layers
        self._architecture = architecture_of(model, top_blocks=trained not in (0, "all"))
        self._fast = self.settings.forward == "auto"
        self._faults = {} if faults is None else faults  # copies share it
        for weight in self.frozen_weights:
            weight.requires_grad_(False)
        self._frozen_sums = self._sums()
        self._frozen: FrozenPart | None = None
        if trained != "all" and (trained == 0 or trained < len(self.blocks)):
            layer = len(self.blocks) - trained if trained else None
            intact = copy_sharing(model, model.parameters()).eval()
            length = self.settings.max_length
            self._frozen = FrozenPart(intact, self._architecture, self.head_name, layer, length, bf16, store)

    def copy(self) -> "Classifier":
        other = copy.copy(self)
        other.model = copy_sharing(self.model, self.frozen_weights)
        return other

    @property
    def head(self) -> nn.Linear:
        return self.model.get_submodule(self.head_name)

    @property
    def frozen(self) -> FrozenPart | None:
        """The part that runs once for each text, if there is one and our forward pass is in use."""
        return self._frozen if self._fast else None

    @property
    def trained_modules(self) -> list[nn.Module]:
        """All that `train_layers` lets train."""
        trained = self.settings.train_layers
        if trained == "all":
            return [self.model]
        return top_modules(self.model, self.blocks[-trained:]) if trained else [self.head]

    @property
    def frozen_weights(self) -> list[nn.Parameter]:
        trained = {weight for module in self.trained_modules for weight in module.parameters()}
        return [weight for weight in self.model.parameters() if weight not in trained]

    def require_intact(self) -> None:
        """Raises `InputError` if a frozen weight has changed, since its stored output would then be another's."""
        if self._sums() != self._frozen_sums:
            raise InputError("a method changed frozen weights. To let it, set model.train_layers to all.")

    def _sums(self) -> list[int]:
        """Of each frozen weight's bits. Signs drop out, since averaging equal weights turns -0 into 0."""
        return [int(weight.detach().view(torch.int32).sum(dtype=torch.int32)) % 2**31 for weight in self.frozen_weights]

    @property
    def trainable(self) -> bool:
        return any(weight.requires_grad for weight in self.model.parameters())

    @property
    def known(self) -> bool:
        """Whether its matrices have names, so that they can be tracked and masked."""
        return self.model.config.model_type in ARCHITECTURES

    @property
    def embeddings(self) -> nn.Module:
        """All that lies below the first block."""
        return nn.ModuleList(map(self.model.base_model.get_submodule, self.architecture.embeddings))

    @property
    def architecture(self) -> Architecture:
        if self._architecture is None:
            raise InputError(f"the layers of {self.model.config.model_type!r} models are not known.")
        return self._architecture

    @property
    def blocks(self) -> nn.ModuleList:
        return self.model.base_model.get_submodule(self.architecture.blocks)

    def renew_head(self, outputs: int, seed: int) -> None:
        """Gives it a head with this many `outputs`, drawn from `seed`."""
        old = self.head
        head = nn.utils.skip_init(nn.Linear, old.in_features, outputs, bias=old.bias is not None)
        self.draw(head, torch.Generator().manual_seed(seed))
        self.model.set_submodule(self.head_name, head.to(old.weight.device).train(old.training))
        self.model.config.num_labels = outputs

    @torch.no_grad()
    def draw(self, layer: nn.Linear, generator: torch.Generator) -> None:
        """Gives `layer` the initial values that transformers would, from `generator`."""
        spread = getattr(self.model.config, "initializer_range", 0.02)
        layer.weight.copy_(spread * torch.randn(layer.weight.shape, generator=generator))
        if layer.bias is not None:
            layer.bias.zero_()

    def get_head(self) -> tuple[np.ndarray, np.ndarray]:
        """Its weight (classes, width) and bias (classes,), in float64. The bias is zero where it has none."""
        weight = self.head.weight.detach().cpu().double().numpy()
        bias = self.head.bias
        return weight, np.zeros(len(weight)) if bias is None else bias.detach().cpu().double().numpy()

    @torch.no_grad()
    def set_head(
        self, weight: np.ndarray, bias: np.ndarray, features: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the weight and bias that the head then has, which are what to predict with.

        A decoder's head has no bias, and no checkpoint of it can hold one. There the bias goes into the weight,
        along the direction in which `features` (rows, width), of any rows, are most nearly constant.
        """
        if self.head.bias is not None:
            self.head.bias.copy_(torch.tensor(bias))
        elif features is None:
            raise InputError("this model's head has no bias. Give `set_head` some rows' features, to carry one.")
        else:
            weight = weight + np.outer(bias - bias.mean(), _constant_direction(features))
            bias = np.zeros_like(bias)
        self.head.weight.copy_(torch.tensor(weight))
        return weight, bias

    def __call__(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Logits (batch, classes) and features (batch, width), in float32."""
        features = self._features(inputs) if inputs.chunks is None else inputs.chunks.mean_features(self._features)
        # Outside autocast: bf16 logits have so few values that scores would tie.
        return functional.linear(features, self.head.weight, self.head.bias), features

    def _features(self, inputs: Inputs, exact: bool = False) -> Tensor:
        """If `exact`, nothing is rounded to 16 bits."""
        inputs = self._above_frozen(inputs, exact)
        if inputs.hidden is not None and inputs.hidden.dim() == 2:
            return inputs.hidden
        with arithmetic(inputs.tokens.device, self.bf16 and not exact):
            return self._pass.features(inputs).float()

    def block_input(self, inputs: Inputs, layer: int) -> Tensor:
        """What block `layer` is given for each token of `inputs`, shape (tokens, width)."""
        inputs = self._above_frozen(inputs)
        with arithmetic(inputs.tokens.device, self.bf16):
            return self._pass.block_input(inputs, layer)

    def _above_frozen(self, inputs: Inputs, exact: bool = False) -> Inputs:
        frozen = self.frozen
        if frozen is None or inputs.hidden is not None:
            return inputs
        with torch.no_grad():
            hidden = frozen.exact_output(inputs) if exact else frozen.output(inputs)
        return replace(inputs, hidden=hidden, layer=frozen.layer or 0)

    @property
    def _pass(self) -> UnpaddedPass | PaddedPass:
        architecture = self._architecture if self._fast else None
        if architecture and architecture.layout:
            return UnpaddedPass(self.model, architecture, architecture.layout)
        return PaddedPass(self.model, architecture, self.head)

    def choose_pass(self, rows: Rows, gradients: bool = False) -> bool:
        """Keeps our forward pass only if, on two of `rows`, it gives the features of transformers' own, and with
        `gradients` those of every weight that trains. Returns whether it does."""
        if not self._fast or not len(rows) or self._architecture is None:
            return self._fast
        if not (self._architecture.layout or self._architecture.after_attention or self._frozen):
            return True  # it is that of transformers
        layers = tuple(type(module) for module in self.model.modules())
        make = (layers, gradients and tuple(weight.requires_grad for weight in self.model.parameters()))
        if make not in self._faults:
            # The shortest row, and a longer one, so that there is padding.
            order = np.argsort(rows.lengths)
            inputs = replace(rows, hidden=None, chunks=None).batch(order[[0, len(order) // 2]])
            theirs = PaddedPass(self.model, None, self.head)
            self._faults[make] = disagreement(
                self.model, lambda: self._features(inputs, exact=True), lambda: theirs.features(inputs), gradients
            )
        if fault := self._faults[make]:
            message = f"our forward pass does not suit this model ({fault}), so transformers' slower one is used."
            warnings.warn(message, MethodWarning, stacklevel=2)
            self._fast = False
        return self._fast

    def prepare(self, rows: Rows) -> None:
        """Chooses the forward pass, and stores the frozen part's output for those of `rows` that lack it."""
        self.choose_pass(rows)
        if self.frozen and not (rows.hidden or rows.windows.hidden):
            list(self.frozen.storing(rows))

    def predict(self, rows: Rows) -> Output:
        """The logits and features of `rows`, without dropout."""
        if not len(rows):
            return Output(*(np.empty((0, size), np.float32) for size in self.head.weight.shape))
        if rows.chunks and not rows.hidden:
            each = self.predict(rows.windows)
            return Output(rows.chunks.mean(each.logits), rows.chunks.mean(each.features))
        self.prepare(rows)
        batches = rows.by_length()
        unpadded = isinstance(self._pass, UnpaddedPass)

        def outputs(positions: np.ndarray) -> tuple[Tensor, Tensor]:
            # Inference mode is faster, but transformers' pass may keep tensors, which training could not then use.
            with torch.inference_mode() if unpadded else torch.no_grad():
                return self(rows.batch(positions))

        with evaluating(self.model):
            # Neither a store nor the hooks of the padded pass may be shared by threads.
            apart = unpadded and not self.frozen
            found = side_by_side(outputs, batches, rows.tokens.device) if apart else list(map(outputs, batches))
        places = np.argsort(np.concatenate(batches))
        return Output(*(torch.cat(parts).cpu().numpy()[places] for parts in zip(*found, strict=True)))


def _constant_direction(features: np.ndarray) -> np.ndarray:
    """The v with `features @ v` nearest to 1, under the penalty that does best on rows left out."""
    from sklearn.linear_model import RidgeCV

    features = features.astype(np.float64)
    penalties = np.square(features).sum() * np.logspace(-10, -1, 10)
    return RidgeCV(penalties, fit_intercept=False).fit(features, np.ones(len(features))).coef_
