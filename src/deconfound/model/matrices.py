"""The tracked weight matrices: W_Q, W_K, W_V, W_O, W_1 and W_2 of each block, the token embedding, the head."""

from dataclasses import dataclass

from torch import Tensor

from deconfound.model.architectures import BLOCK_MATRICES
from deconfound.model.classifier import Classifier

EMBEDDING, HEAD = "W_emb", "W_cls"


@dataclass(frozen=True, eq=False)
class Matrix:
    kind: str
    layer: int | None  # from 1; None for the embedding and the head
    parameter: Tensor
    # For Q, K or V within a fused parameter: which of the three, and in how many runs they alternate.
    third: int | None = None
    runs: int = 1

    @property
    def name(self) -> str:
        return self.kind if self.layer is None else f"{self.layer}.{self.kind}"

    def within(self, tensor: Tensor) -> Tensor:
        """This matrix's part of a tensor shaped like the parameter, as a view."""
        return tensor if self.third is None else tensor.view(self.runs, 3, -1, tensor.shape[1])[:, self.third]

    @property
    def weights(self) -> Tensor:
        return self.within(self.parameter.detach())


def tracked_matrices(classifier: Classifier) -> list[Matrix]:
    """From the embedding up to the head. This order is the position that breaks ties between scores."""
    architecture, model = classifier.architecture, classifier.model
    runs = model.config.num_attention_heads if architecture.fused == "interleaved" else 1
    matrices = [Matrix(EMBEDDING, None, model.get_input_embeddings().weight)]
    for layer, block in enumerate(classifier.blocks, 1):
        for index, (kind, path) in enumerate(zip(BLOCK_MATRICES, architecture.matrices, strict=True)):
            third = index if architecture.fused and index < 3 else None
            matrices.append(Matrix(kind, layer, block.get_parameter(f"{path}.weight"), third, runs))
    return [*matrices, Matrix(HEAD, None, classifier.head.weight)]
