"""Image data sets: TFDS, .npz files and class directories."""
