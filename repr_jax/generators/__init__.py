"""Generative models as pure train steps and samplers."""
