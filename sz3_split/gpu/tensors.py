"""What must be heeded when a PyTorch tensor's memory is read or written behind PyTorch's back."""

import sys
from typing import Any

from sz3_split.errors import UsageError


def is_tensor(array: object) -> bool:
    """Whoever has a tensor has imported PyTorch, so this need not."""
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def require_dense(tensor: Any) -> None:
    """Refuse a tensor whose values are not where its address and strides say."""
    if tensor.is_nested or not _has_memory(tensor) or tensor.device.type not in ("cpu", "cuda"):
        raise UsageError(
            "expected a dense tensor with its own values on a CPU or GPU; got a "
            f"{type(tensor).__name__} on {tensor.device} that is none. Give a plain one, such as "
            "a DTensor's to_local(), a MaskedTensor's to_tensor(fill) or a sparse one's to_dense()"
        )


def mark_written(array: object) -> None:
    """Tell autograd of a write, so that it makes no gradient from a saved tensor that changed."""
    if is_tensor(array):
        sys.modules["torch"].autograd.graph.increment_version(array)


def _has_memory(tensor: Any) -> bool:
    # The tensor's own data_ptr() will not do: a slice of a DTensor gives its offset from 0.
    try:
        return bool(tensor.untyped_storage().data_ptr()) or tensor.numel() == 0
    except RuntimeError:
        return False
