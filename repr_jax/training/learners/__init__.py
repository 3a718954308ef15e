"""Learners: they bind a train step to a config, a data source and a schedule."""
