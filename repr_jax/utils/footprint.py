"""The arrays that a run holds at one time, by their location and the config key that sizes them."""

import collections
import dataclasses
from collections.abc import Mapping

type MemoryEstimate = Mapping[str, float]
"""The bytes that are allocated at one time, by the config key that determines them."""


@dataclasses.dataclass(frozen=True)
class Footprint:
    """Arrays that are allocated at the same time. A checkpoint has the state and no buffers.

    Attributes:
        state: On the device, such as parameters and a replay buffer.
        buffers: On the device, such as a pool and a step's activations.
        host_state: In host memory, such as the real items of earlier tasks.
        host_buffers: In host memory, such as the data sets.
    """

    state: MemoryEstimate = dataclasses.field(default_factory=dict)
    buffers: MemoryEstimate = dataclasses.field(default_factory=dict)
    host_state: MemoryEstimate = dataclasses.field(default_factory=dict)
    host_buffers: MemoryEstimate = dataclasses.field(default_factory=dict)

    def __add__(self, other: "Footprint") -> "Footprint":
        return Footprint(*map(_add_estimates, vars(self).values(), vars(other).values()))

    @property
    def checkpoint_bytes(self) -> float:
        """The size of a checkpoint before compression."""
        return sum(self.state.values()) + sum(self.host_state.values())

    def get_device_usage(self) -> MemoryEstimate:
        """Returns the usage of an accelerator's memory."""
        return _add_estimates(self.state, self.buffers)

    def get_host_usage(self, has_accelerator: bool) -> MemoryEstimate:
        """Returns the usage of host memory, which a CPU device's arrays are also in."""
        # Saving or restoring needs the state in host memory, and its compressed form, which is no
        # smaller for noise. On a CPU, the first is the device's own arrays.
        checkpoint = [self.state, self.host_state] * 2
        device_buffers = {} if has_accelerator else self.buffers
        return _add_estimates(*checkpoint, self.host_buffers, device_buffers)


def select_workspace_key(
    workspace: float, network_key: str, section: str, batch_size: int, item_bytes: int
) -> str:
    """Returns the config keys to lower for the workspace of a step that `section` configures."""
    keys = [f"{section}.batch_size", network_key]
    # A very wide layer makes any batch large, and is then the value to lower first.
    is_wide = workspace > batch_size**2 * item_bytes
    return " or ".join(reversed(keys) if is_wide else keys)


def _add_estimates(*estimates: MemoryEstimate) -> MemoryEstimate:
    total: dict[str, float] = collections.defaultdict(float)
    for estimate in estimates:
        for key, size in estimate.items():
            total[key] += size
    return dict(total)
