"""Modified k-nearest neighbours as a scikit-learn estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import pairwise_distances_chunked
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

_WORKING_MIB = 128
_MIN_VALIDITY = 1e-9  # so that neighbours who all have none still vote


class ModifiedKNeighborsClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Each of the nearest points votes with its validity / (distance + `alpha`).

    A point's validity is the share of its H nearest training points that have its label.
    H is `validity_share` of the training set.
    """

    def __init__(
        self, n_neighbors: int = 5, *, validity_share: float = 0.7, alpha: float = 0.5
    ) -> None:
        self.n_neighbors, self.validity_share, self.alpha = n_neighbors, validity_share, alpha

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if not (0 < self.validity_share <= 1 and self.alpha > 0):
            raise ValueError("validity_share must be in (0, 1], and alpha above 0")
        points, y = validate_data(self, X, y, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        count = int(np.clip(round(self.validity_share * len(points)), 1, len(points) - 1))

        def validity(distances: np.ndarray, start: int) -> np.ndarray:
            own = np.arange(start, start + len(distances))
            distances[own - start, own] = np.inf
            nearest = np.argpartition(distances, count - 1)[:, :count]
            return (labels[nearest] == labels[own, None]).mean(1)

        # In chunks, because H grows with the training set.
        chunks = pairwise_distances_chunked(
            points.astype(float), reduce_func=validity, working_memory=_WORKING_MIB
        )
        self.validity_ = np.concatenate(list(chunks))
        self.points_ = points
        self.votes_ = np.eye(len(self.classes_))[labels] * (self.validity_[:, None] + _MIN_VALIDITY)
        self.index_ = NearestNeighbors(n_neighbors=self.n_neighbors).fit(points)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        distances, nearest = self.index_.kneighbors(validate_data(self, X, reset=False))
        votes = (self.votes_[nearest] / (distances[..., None] + self.alpha)).sum(1)
        return votes / votes.sum(1, keepdims=True)

    def predict(self, X: ArrayLike) -> np.ndarray:
        winners = self.predict_proba(X).argmax(1)
        return self.classes_[winners]
