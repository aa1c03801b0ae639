"""A parameter's state as `state_dict` has it, which PyTorch's own optimizers can load."""

from copy import deepcopy

import torch
from torch import Tensor

from .._shards import is_distributed
from ._store import Entry, Keys, decoded, low_part_key

# The state that does not have the weights' shape.
FACTORS = ("row_var", "col_var")


def exported(entry: Entry) -> Entry:
    """8-bit moments become float32 on the CPU, since whoever chose them is short of GPU memory."""
    saved = {key: it for key, it in entry.items() if not key.endswith((":codes", ":scales"))}
    for key in (key.removesuffix(":codes") for key in entry if key.endswith(":codes")):
        if key not in saved:
            values = decoded(entry, key)
            saved[key] = values if is_distributed(values) else values.cpu()
    return saved


@torch.inference_mode(False)
def imported(saved: Entry, param: Tensor, keys: tuple[Keys, Keys], precision: str) -> Entry:
    """A checked copy. `keys` are the moments that the rule needs, and those that it may have."""
    needed, optional = keys
    missing = [key for key in needed if key not in saved]
    if missing and saved.get("step", 0) > 0:
        raise ValueError(f"the saved state has no `{missing[0]}`; load one that is of this rule")
    entry = {}
    for key, value in saved.items():
        if key.startswith("low_part:"):
            # PyTorch's optimizers cast this to a float, and leave it behind as they step.
            if (key, value.dtype, precision) == (low_part_key(param), torch.int16, "f32"):
                entry[key] = value.to(param.device, copy=True)
        elif key in needed + optional:
            entry[key] = value if value is None else _moment(key, value, param, precision)
        elif key.partition(":")[0] in needed + optional:
            raise ValueError(
                f"the saved state has `{key}`; load what `state_dict` gives, unflattened"
            )
        elif isinstance(value, Tensor):
            entry[key] = value.detach().to(param.device if value.ndim else "cpu", copy=True)
        else:
            entry[key] = deepcopy(value)
    return entry


def _moment(key: str, value: Tensor, param: Tensor, precision: str) -> Tensor:
    if key not in FACTORS and value.shape != param.shape:
        raise ValueError(
            f"the saved `{key}` has the shape {list(value.shape)}, and its parameter "
            f"{list(param.shape)}; load a state that is of this model"
        )
    # One that a step will narrow waits on the CPU, for the same reason as in `exported`.
    is_on_cpu = precision != "f32" and not is_distributed(value)
    return value.detach().to("cpu" if is_on_cpu else param.device, copy=True)
