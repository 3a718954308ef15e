"""Generative replay on Split-MNIST, in the protocol of configs/split_mnist.py."""

import functools
import sys
import tempfile
from collections.abc import Callable

_UPDATES, _BATCH, _WIDTH, _LATENTS = 2_000, 128, 400, 100


def train_repr_jax(config_name: str, path: str) -> float:
    """Returns the final accuracy of a run of `config_name`."""
    import repr_jax

    with tempfile.TemporaryDirectory() as workdir:
        config = repr_jax.get_config(config_name, tasks=path)
        return repr_jax.train(config, workdir)["final_mean"]


def train_avalanche(path: str) -> float:
    """Returns its final accuracy. It counts in epochs, so its update count is approximate."""
    import numpy as np
    import torch
    from avalanche.benchmarks import nc_benchmark
    from avalanche.models import MlpVAE, SimpleMLP, VAE_loss
    from avalanche.training import GenerativeReplay, VAETraining
    from avalanche.training.plugins import GenerativeReplayPlugin

    def load_split(split: str) -> torch.utils.data.TensorDataset:
        with np.load(path) as arrays:
            images = torch.tensor(arrays[f"{split}_images"]).reshape(-1, 1, 28, 28) / 255
            labels = torch.tensor(arrays[f"{split}_labels"]).long()
        data = torch.utils.data.TensorDataset(images, labels)
        data.targets = labels.tolist()
        return data

    torch.manual_seed(0)
    train, test = load_split("train"), load_split("test")
    tasks = nc_benchmark(train, test, 5, task_labels=False, seed=0).train_stream
    epochs = round(_UPDATES * _BATCH * len(tasks) / len(train))
    options = {"train_mb_size": _BATCH, "train_epochs": epochs, "evaluator": None}
    vae = MlpVAE((1, 28, 28), nhid=_LATENTS)
    generator = VAETraining(
        model=vae,
        optimizer=torch.optim.Adam(vae.parameters(), fused=True),
        criterion=VAE_loss,
        plugins=[GenerativeReplayPlugin()],
        **options,
    )
    network = SimpleMLP(hidden_size=_WIDTH, hidden_layers=2, drop_rate=0)
    strategy = GenerativeReplay(
        model=network,
        optimizer=torch.optim.Adam(network.parameters(), fused=True),
        generator_strategy=generator,
        **options,
    )
    for task in tasks:
        strategy.train(task)
    images, labels = test.tensors
    return (network.eval()(images).argmax(1) == labels).float().mean().item()


IMPLEMENTATIONS: dict[str, Callable[[str], float]] = {
    "repr_jax": functools.partial(train_repr_jax, "split_mnist"),
    "repr_jax:dgr": functools.partial(train_repr_jax, "split_mnist:dgr"),
    "Avalanche": train_avalanche,
}

if __name__ == "__main__":
    sys.modules["tensorflow"] = None  # type: ignore[assignment]  # It would slow or break a peer.
    print("accuracy", IMPLEMENTATIONS[sys.argv[1]](sys.argv[2]))
