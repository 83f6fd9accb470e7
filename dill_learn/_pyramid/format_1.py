"""The plans that format 1 stored as classes of their own, read as parts of the one plan."""

from dataclasses import replace
from typing import Any

from dill_learn._core.stored import stored
from dill_learn._pyramid.fading.part import Fading
from dill_learn._pyramid.hosted import Hosted
from dill_learn._pyramid.plan import PyramidPlan


@stored("fading.plan")
class _FadingPlan:
    @staticmethod
    def from_state(state: dict[str, Any]) -> PyramidPlan:
        classify, n_outputs = state.pop("classify"), state.pop("n_outputs")
        return PyramidPlan(classify, n_outputs, fading=Fading(state.pop("atlases"), **state))


@stored("pyramid.hosting-plan")
class _HostingPlan:
    @staticmethod
    def from_state(state: dict[str, Any]) -> PyramidPlan:
        vectors = state.pop("vectors")
        return replace(vectors, hosted=Hosted(**state))
