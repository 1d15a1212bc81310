"""Writes expected.json: scikit-learn's predictions for a small synthetic dataset."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

PROBE_ROW_COUNT = 8  # the first rows, whose results are kept


def compute_min_margins(pairs: NDArray[np.float64]) -> NDArray[np.float64]:
    """From the margins of classes 0 over 1, 0 over 2 and 1 over 2."""
    a, b, c = pairs.T
    return np.stack([np.minimum(a, b), np.minimum(-a, c), np.minimum(-b, -c)], 1)


def main() -> None:
    random = np.random.default_rng(1)
    labels = random.choice(3, 90, p=[0.5, 0.3, 0.2])
    rows = random.normal(size=(90, 4)) + 1.2 * np.eye(3, 4)[labels]
    rows = (rows * [1, 10, 0.5, 3] + [0, 50, -2, 0]).round(1)  # with ties
    scaled = StandardScaler().fit_transform(rows)
    learners: dict[str, Any] = {
        "logistic": LogisticRegression(tol=1e-8),
        "logistic:c=0.1,ovr": OneVsRestClassifier(LogisticRegression(C=0.1, tol=1e-8)),
        "tree:depth=2": DecisionTreeClassifier(max_depth=2, random_state=0),
        "forest:trees=2000,depth=3": RandomForestClassifier(2000, max_depth=3, random_state=0),
        "boosting:rounds=20": GradientBoostingClassifier(n_estimators=20, random_state=0),
        "boosting:depth=1,rate=0.5": GradientBoostingClassifier(max_depth=1, learning_rate=0.5, random_state=0),
    }
    cases = []
    for spec, learner in learners.items():
        x = scaled if spec.startswith("logistic") else rows
        for classes in (2, 3):
            probabilities = learner.fit(x, labels % classes).predict_proba(x[:PROBE_ROW_COUNT])
            cases.append({"learner": spec, "classes": classes, "want": probabilities.round(4).tolist()})
    machines = {"svm:c=0.5": SVC(C=0.5), "svm:c=10,gamma=0.1": SVC(C=10, gamma=0.1)}
    for spec, svm in machines.items():
        svm.set_params(decision_function_shape="ovo").fit(scaled, labels)
        pairs = svm.decision_function(scaled[:PROBE_ROW_COUNT])
        cases.append({"learner": spec, "classes": 3, "want": compute_min_margins(pairs).round(4).tolist()})
    expected = {"scikit-learn": sklearn.__version__, "rows": rows.tolist(), "labels": labels.tolist(), "cases": cases}
    Path(__file__).with_suffix(".json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
