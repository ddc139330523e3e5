"""scikit-learn's neighbour estimators, on nearwood's exact search."""

from nearwood.sklearn._classifier import KNeighborsClassifier

__all__ = ["KNeighborsClassifier"]
