"""Continual-learning methods: the state carried between tasks, and its retention loss."""
