"""Arrays in, arrays out: the streaming model, and batch estimators for scikit-learn.

The estimators mark unlabelled rows with `y = -1`. Each is imported on first use, so that the daemon
loads none of them.
"""

import importlib
from typing import Any

_MODULES = {
    "ADOA": "hypergraph.adoa",
    "HypergraphClassifier": "hypergraph.classifier",
    "VertexWeightedHypergraph": "hypergraph.vertex_weighted",
    "CostSensitiveHypergraph": "hypergraph.cost_sensitive",
    "CostIntervalHypergraph": "hypergraph.cost_interval",
    "FMeasureHypergraph": "hypergraph.f_measure",
    "CostSensitiveLaplacianSelector": "selection.features",
    "NearestTrainingRows": "selection.rows",
    "LMDWNG": "selection.lmdwng",
    "BalanceCascade": "imbalance.cascade",
    "RareClassNetwork": "imbalance.network",
    "CoTraining": "semi_supervised.co_training",
    "TriTraining": "semi_supervised.tri_training",
    "CoForest": "semi_supervised.co_forest",
    "COREG": "semi_supervised.coreg",
    "TSVM": "semi_supervised.tsvm",
    "ClampedGaussianMixture": "semi_supervised.mixture",
    "SeededKMeans": "semi_supervised.k_means",
    "DeepWalk": "graphs.embeddings",
    "Node2Vec": "graphs.embeddings",
    "SPARC": "graphs.sparc",
    "OversamplingPCA": "baselines.ospca",
    "NSGLP": "baselines.nsglp",
    "CISVM": "baselines.cisvm",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
