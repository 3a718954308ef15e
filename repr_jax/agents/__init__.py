"""`TrainState`, the pure train steps of agents and classifiers, and policies."""
