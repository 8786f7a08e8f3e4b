"""BERT's self-attention for the first token alone, which is all that the head reads of the last block."""

from typing import Any

import torch
from torch import Tensor


def first_token_attention(attention: Any, hidden: Tensor, mask: Tensor) -> Tensor:
    """Shape (batch, 1, width), without dropout.

    With one query, no token needs a key or a value: q . (W_K h) = (W_K' q) . h, and the weighted sum of W_V h
    is W_V times the weighted sum of h. The key's bias adds the same to every score, so the softmax drops it.
    """
    batch, _, width = hidden.shape
    heads, size = attention.num_attention_heads, attention.attention_head_size
    query = attention.query(hidden[:, 0]).view(batch, heads, size) / size**0.5
    scores = torch.einsum("bhs,hsw->bhw", query, attention.key.weight.view(heads, size, width)) @ hidden.mT
    attended = scores.masked_fill(~mask[:, None], -torch.inf).softmax(-1) @ hidden
    values = torch.einsum("bhw,hsw->bhs", attended, attention.value.weight.view(heads, size, width))
    return values.reshape(batch, 1, heads * size) + attention.value.bias
