"""Reading recipes off fitted scikit-learn estimators.

Estimators are known by their exact class, since a subclass may do anything. Each module has a
table of readers by the name of the class.
"""

from ctensor.features._sklearn.compositions import describe, is_known

__all__ = ["describe", "is_known"]
