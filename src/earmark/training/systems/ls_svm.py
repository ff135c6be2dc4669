"""The supervector classifier of `svm`, fitted by least squares."""

from functools import partial

from earmark.models.linear import fit_ls_svm
from earmark.training.systems import svm

SHAPES = svm.SHAPES
train_arrays = partial(svm.train_arrays, fit_classifier=fit_ls_svm)
make_scorer = svm.make_scorer
