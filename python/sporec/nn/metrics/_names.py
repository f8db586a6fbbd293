"""Metrics by name."""

from collections.abc import Callable, Mapping
from typing import Any

from sporec.nn.metrics import _classification, _curves, _language, _means
from sporec.nn.metrics._base import Metric

__all__ = ["get_metric_fn", "get_metrics", "names"]

_BY_NAME: dict[str, Callable[..., Any]] = {
    "acc": _classification.Accuracy,
    "accuracy": _classification.Accuracy,
    "auc": _curves.auc,
    "bleu_score": _language.BleuScore,
    "confusion_matrix": _classification.ConfusionMatrix,
    "cosine_similarity": _means.CosineSimilarity,
    "dice": _means.Dice,
    "F1": _classification.F1,
    "loss": _means.Loss,
    "mae": _means.MAE,
    "mse": _means.MSE,
    "perplexity": _language.Perplexity,
    "precision": _classification.Precision,
    "recall": _classification.Recall,
    "roc": _curves.ROC,
    "top_1_accuracy": _classification.Top1CategoricalAccuracy,
    "top_5_accuracy": _classification.Top5CategoricalAccuracy,
    "topk": _classification.TopKCategoricalAccuracy,
}


def names() -> list[str]:
    return sorted(_BY_NAME)


def get_metric_fn(name: str, *args: Any, **kwargs: Any) -> Any:
    if name not in _BY_NAME:
        raise KeyError(f"there is no metric {name!r}, only {names()}")
    return _BY_NAME[name](*args, **kwargs)


def get_metrics(metrics: Mapping[str, Metric] | set[str] | None) -> Mapping[str, Metric] | None:
    if isinstance(metrics, set):
        return {name: get_metric_fn(name) for name in sorted(metrics)}
    if metrics is None or (
        isinstance(metrics, Mapping)
        and all(isinstance(k, str) and isinstance(v, Metric) for k, v in metrics.items())
    ):
        return metrics
    raise TypeError(f"'metrics' must be a set of names or a dict of Metrics, got {metrics!r}")
