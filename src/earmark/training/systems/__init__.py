"""The kinds of system, one per module. `training.registry` maps their names to these modules.

A kind's module defines:

- ``train_arrays(spec, dataset, ubm) -> Arrays``. The parameters are plain arrays, so that model
  files need no pickle. `ubm` is empty unless the kind stores arrays named ``ubm_*``.
- ``make_scorer(spec, arrays) -> Scorer``.
- ``SHAPES``, the axes of its arrays: C classes, D values per vector, and any other letter for a
  size that the arrays must agree on. A model file is validated against them.
"""
