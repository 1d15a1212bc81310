"""Cross-validates earshot's learners and scikit-learn's on the same exported features.

    python bench/learners.py ESC-50/meta/esc50.csv ESC-50/audio

prints a Markdown table for ESC-10: accuracy over the official folds, as a range
over seeds, and the CPU time of one fit on one thread, standardising included.
It needs Go, numpy and scikit-learn. scikit-learn's boosting takes ten minutes
per seed, so boosting and the ensemble run only when named with --only.
"""

import argparse
import csv
import json
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

Integers = NDArray[np.int64]


@dataclass
class Data:
    rows: NDArray[np.float32]
    labels: Integers
    groups: Integers
    folds: Integers

    def select_rows(self, rows: NDArray[Any]) -> "Data":
        return Data(self.rows[rows], self.labels[rows], self.groups[rows], self.folds[rows])


@dataclass
class Result:
    accuracy: float
    seconds: float


def add_scaler(learner: Any) -> Any:
    return make_pipeline(StandardScaler(), learner)


# The paper's twelve models, keyed by earshot's learner spec. Each factory takes a seed.
PAPER_LEARNERS: dict[str, Callable[[int], Any]] = {
    "logistic:c=0.1,ovr": lambda _: add_scaler(OneVsRestClassifier(LogisticRegression(C=0.1))),
    "logistic:c=0.7,ovr": lambda _: add_scaler(OneVsRestClassifier(LogisticRegression(C=0.7))),
    "logistic:ovr": lambda _: add_scaler(OneVsRestClassifier(LogisticRegression())),
    "svm:c=0.5": lambda _: add_scaler(SVC(C=0.5)),
    "svm": lambda _: add_scaler(SVC()),
    "tree:depth=2": lambda seed: DecisionTreeClassifier(max_depth=2, random_state=seed),
    "tree:depth=3": lambda seed: DecisionTreeClassifier(max_depth=3, random_state=seed),
    "tree": lambda seed: DecisionTreeClassifier(random_state=seed),
    "forest:trees=4": lambda seed: RandomForestClassifier(4, random_state=seed),
    "forest:trees=20": lambda seed: RandomForestClassifier(20, random_state=seed),
    "forest:trees=50": lambda seed: RandomForestClassifier(50, random_state=seed),
    "boosting": lambda seed: GradientBoostingClassifier(random_state=seed),
}
BASE_LEARNERS = {"logistic": lambda _: add_scaler(LogisticRegression()), **PAPER_LEARNERS}


def fit_scikit(learner: str, data: Data, seed: int) -> Any:
    if learner != "ensemble":
        return BASE_LEARNERS[learner](seed).fit(data.rows, data.labels)
    splits = StratifiedGroupKFold(4, shuffle=True, random_state=seed).split(data.rows, data.labels, data.groups)
    training, blending = (data.select_rows(rows) for rows in next(splits))
    members = [(name, FrozenEstimator(fit_scikit(name, training, seed))) for name in PAPER_LEARNERS]
    blender = StackingClassifier(members, add_scaler(LogisticRegression()), cv="prefit")
    return blender.fit(blending.rows, blending.labels)


def run_scikit(learner: str, data: Data, seed: int) -> Result:
    correct_count, seconds = 0, []
    for fold in np.unique(data.folds):
        training, test = data.select_rows(data.folds != fold), data.select_rows(data.folds == fold)
        started = time.process_time()
        model = fit_scikit(learner, training, seed)
        seconds.append(time.process_time() - started)
        correct_count += int((model.predict(test.rows) == test.labels).sum())
    return Result(correct_count / len(data.labels), float(np.mean(seconds)))


def run_earshot(program: Path, learner: str, data: Data, seed: int) -> Result:
    job = {name: values.tolist() for name, values in vars(data).items()}
    job |= {"Classes": int(data.labels.max()) + 1, "learner": learner, "seed": seed}
    output = subprocess.check_output([program], input=json.dumps(job), text=True, env=os.environ | {"GOMAXPROCS": "1"})
    return Result(**json.loads(output))


def export_esc10(earshot: Path, manifest: Path, audio: Path) -> Data:
    with manifest.open(newline="") as file:
        clips = {str(audio / clip["filename"]): clip for clip in csv.DictReader(file) if clip["esc10"] == "True"}
    exported = earshot.with_name("features.npy")
    command = [str(earshot), "features", "--preset", "paper", "--rate", "16000", "-o", str(exported), *clips]
    windows = [clips[row["file"]] for row in csv.DictReader(subprocess.check_output(command, text=True).splitlines())]
    labels, groups, folds = (
        np.unique([clip[column] for clip in windows], return_inverse=True)[1]
        for column in ("category", "src_file", "fold")
    )
    return Data(np.load(exported), labels, groups, folds)


def format_accuracies(results: list[Result]) -> str:
    percent = [100 * result.accuracy for result in results]
    spread = f" ({min(percent):.1f} to {max(percent):.1f})" if min(percent) < max(percent) else ""
    return f"{np.mean(percent):.1f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("audio", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=[*BASE_LEARNERS, "ensemble"], metavar="LEARNER")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # the default max_iter favours scikit-learn's times
    with tempfile.TemporaryDirectory() as build_directory, threadpool_limits(1):
        subprocess.check_call(
            ["go", "build", "-o", build_directory, "./cmd/earshot", "./bench/fit"], cwd=Path(__file__).parents[1]
        )
        data = export_esc10(Path(build_directory, "earshot"), args.manifest, args.audio)
        print("| Learner | earshot, % | scikit-learn, % | earshot, ms | scikit-learn, ms | Speed-up |")
        print("|---|---|---|--:|--:|--:|")
        for learner in args.only or [name for name in BASE_LEARNERS if name != "boosting"]:
            seeds = range(1 if learner.startswith(("logistic", "svm")) else args.seeds)
            earshot_results = [run_earshot(Path(build_directory, "fit"), learner, data, seed) for seed in seeds]
            scikit_results = [run_scikit(learner, data, seed) for seed in seeds]
            earshot_ms = 1000 * np.median([result.seconds for result in earshot_results])
            scikit_ms = 1000 * np.median([result.seconds for result in scikit_results])
            accuracies = f"{format_accuracies(earshot_results)} | {format_accuracies(scikit_results)}"
            times = f"{earshot_ms:.0f} | {scikit_ms:.0f} | {scikit_ms / earshot_ms:.1f}"
            print(f"| `{learner}` | {accuracies} | {times} |", flush=True)


if __name__ == "__main__":
    main()
