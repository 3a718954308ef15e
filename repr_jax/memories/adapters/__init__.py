"""The built-in `Generator` plug-ins, which bind the train steps of `generators` to a config.

A `GeneratorState` holds the parameters once, in `weights`. Its `scratch` is the train state with
those parameters set to None.
"""
