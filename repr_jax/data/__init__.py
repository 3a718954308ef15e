"""Array containers: specs, item sets, transitions, the replay buffer and augmentation."""
