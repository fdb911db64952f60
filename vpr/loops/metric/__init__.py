"""The relative pose of a loop's two cameras."""

from vpr.loops.metric.estimator import MetricEstimator

__all__ = ["MetricEstimator"]
