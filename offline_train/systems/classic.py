"""Learners from scikit-learn. Each scaler is inside its pipeline, so it sees only training data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta
from sklearn.calibration import CalibratedClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from offline_train.errors import DataError
from offline_train.systems.classic_export import export_knn, export_svm
from offline_train.systems.mknn import ModifiedKNeighborsClassifier
from offline_train.systems.paper import FittedLearner, LearnerData
from offline_train.training.system import Job

Positive = Annotated[float, Meta(gt=0)]

_CALIBRATION_FOLDS = 5


class Classic(ABC):
    needs_validation: ClassVar[bool] = False

    @abstractmethod
    def pipeline(self, points: np.ndarray, labels: np.ndarray) -> Pipeline: ...

    @abstractmethod
    def export(self, pipeline: Pipeline, points: np.ndarray, labels: np.ndarray) -> bytes: ...

    def parameter_count(self, classifier: Any, points: np.ndarray) -> int:
        return points.size

    def fit(self, data: LearnerData, job: Job) -> FittedLearner:
        points, labels = data.train.read(np.arange(len(data.train))), data.train.labels
        pipeline = self.pipeline(points, labels).fit(points, labels)
        export = partial(self.export, pipeline, points, labels)
        parameters = self.parameter_count(pipeline[-1], points)
        return FittedLearner(pipeline.predict_proba, export, parameters)


@dataclass(frozen=True)
class Knn(Classic):
    k: Annotated[int, Meta(ge=1)] = 5

    @property
    def tunable(self) -> Mapping[str, tuple[float, float]]:
        return {"k": (1, 29)}

    def pipeline(self, points: np.ndarray, labels: np.ndarray) -> Pipeline:
        return make_pipeline(MinMaxScaler(), KNeighborsClassifier(min(self.k, len(labels))))

    def export(self, pipeline: Pipeline, points: np.ndarray, labels: np.ndarray) -> bytes:
        scaler, knn = pipeline
        votes = labels[:, None] == knn.classes_
        return export_knn(scaler, scaler.transform(points), votes, knn.n_neighbors, alpha=0)


@dataclass(frozen=True)
class ModifiedKnn(Knn):
    validity_share: Annotated[float, Meta(gt=0, le=1)] = 0.7
    alpha: Positive = 0.5

    @property
    def tunable(self) -> Mapping[str, tuple[float, float]]:
        return {**super().tunable, "validity_share": (0.01, 1), "alpha": (0.01, 5)}

    def pipeline(self, points: np.ndarray, labels: np.ndarray) -> Pipeline:
        classifier = ModifiedKNeighborsClassifier(
            min(self.k, len(labels)), validity_share=self.validity_share, alpha=self.alpha
        )
        return make_pipeline(MinMaxScaler(), classifier)

    def export(self, pipeline: Pipeline, points: np.ndarray, labels: np.ndarray) -> bytes:
        scaler, knn = pipeline
        return export_knn(scaler, knn.points_, knn.votes_, knn.n_neighbors, self.alpha)


@dataclass(frozen=True)
class Svm(Classic):
    """An RBF kernel, with `gamma` as a multiple of 1 / the number of features."""

    c: Positive = 10.0
    gamma: Positive = 1.0

    @property
    def tunable(self) -> Mapping[str, tuple[float, float]]:
        return {"c": (0.1, 1000), "gamma": (0.01, 10)}

    def pipeline(self, points: np.ndarray, labels: np.ndarray) -> Pipeline:
        folds = min(_CALIBRATION_FOLDS, int(np.bincount(labels).min()))
        if folds < 2:
            raise DataError("an SVM needs two training tracks of each label; add artists")
        machine = SVC(C=self.c, gamma=self.gamma / points.shape[1])
        calibrated = CalibratedClassifierCV(machine, cv=folds, ensemble=False)
        return make_pipeline(StandardScaler(), calibrated)

    def export(self, pipeline: Pipeline, points: np.ndarray, labels: np.ndarray) -> bytes:
        return export_svm(pipeline[0], pipeline[1].calibrated_classifiers_[0])

    def parameter_count(self, classifier: Any, points: np.ndarray) -> int:
        machine = classifier.calibrated_classifiers_[0].estimator
        return machine.support_vectors_.size + machine.dual_coef_.size
