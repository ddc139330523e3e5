"""scikit-learn's neighbour estimators on nearwood's exact search, and two that tune themselves."""

from ._classifier import KNeighborsClassifier
from ._self_tuning import Voters
from ._tuned_estimators import KNeighborsClassifierCV, KNeighborsRegressorCV

__all__ = ["KNeighborsClassifier", "KNeighborsClassifierCV", "KNeighborsRegressorCV", "Voters"]
