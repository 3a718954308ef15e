"""The values of `network.kind`, and the keys of a `network` section that each one reads."""

from repr_jax.utils.types import FlatConfig

DEFAULT_NETWORK = "default"
"""The network that the section's own keys describe."""

NETWORKS = {"resnet18": "repr_jax.networks.resnet:ResNet18"}

LAYER_KEYS = ("conv", "blocks", "residual_blocks", "dense", "layer_norm", "init")
"""The keys that only the default network reads."""


def has_default_network(config: FlatConfig, section: str) -> bool:
    """Returns whether `section`, "stm" or "ltm", has the default network."""
    return config[f"{section}.network.kind"] == DEFAULT_NETWORK


def select_network_values(config: FlatConfig, section: str) -> FlatConfig:
    """Returns the values that the network of `section` reads, by key within its own section."""
    prefix = f"{section}.network."
    unread_keys = () if has_default_network(config, section) else LAYER_KEYS
    values = {k.removeprefix(prefix): v for k, v in config.items() if k.startswith(prefix)}
    return {key: value for key, value in values.items() if key not in unread_keys}
