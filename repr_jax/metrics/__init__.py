"""Transfer metrics, MMD, Fisher overlap and nearest-neighbour distances."""
