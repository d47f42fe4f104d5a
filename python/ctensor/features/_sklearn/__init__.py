"""Reading recipes off fitted scikit-learn estimators.

Estimators are known by their exact class, since a subclass may do anything. Nothing here imports
scikit-learn: whoever has an estimator has done that already.
"""

from ctensor.features._sklearn.compositions import describe

__all__ = ["describe"]
