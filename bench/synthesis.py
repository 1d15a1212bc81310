"""Measures what docs/synthesis.md reports of `earshot synth`.

    python bench/synthesis.py agreement AMBIENCE...
    python bench/synthesis.py labels ESC-50/meta/esc50.csv ESC-50/audio

`agreement` synthesises each recording and compares `earshot features` of the
written file with that of the recording. `labels` trains a model on folds 1 to 4
and classifies fold 5's textures and their resyntheses. Flags after `--` go
to `earshot synth`. It needs Go, ffmpeg and numpy.
"""

import argparse
import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 20000
FAMILIES = ["band_var", "env_mean", "env_cv", "env_skew", "env_kurt", "env_corr", "mod_power", "mod_c1", "mod_c2"]
OFFSETS = {"env_corr": [1, 2, 3, 5, 8, 11, 16, 21], "mod_c1": [1, 2]}
TEXTURES = ["rain", "crackling_fire", "sea_waves", "crickets", "clapping"]


def run_earshot(work_directory: Path, *args: str | Path) -> list[Any]:
    output = subprocess.check_output([work_directory / "earshot", *args, "--format", "json"])
    return [json.loads(line) for line in output.splitlines()]


def compute_snr_db(family: str, expected: Any, actual: Any) -> float:
    variances = np.array(expected["band_var"])
    mask = variances >= variances.max() / 1000
    if family in OFFSETS:
        lower, upper = np.indices((len(mask), len(mask)))
        mask = np.outer(mask, mask) & np.isin(upper - lower, OFFSETS[family])
    a, b = np.array(expected[family])[mask], np.array(actual[family])[mask]
    return float(10 * np.log10((a**2).sum() / ((a - b) ** 2).sum()))


def decode_waveform(path: Path) -> NDArray[np.float64]:
    raw = subprocess.check_output(["ffmpeg", "-v", "error", "-i", path, *f"-ac 1 -ar {SAMPLE_RATE} -f f64le -".split()])
    return np.frombuffer(raw)


def compute_max_correlation(original: Path, synthetic: Path) -> float:
    """Returns the peak normalised correlation of the shorter waveform with any segment of the longer."""
    short, long = sorted((decode_waveform(original), decode_waveform(synthetic)), key=len)
    n = 1 << len(long).bit_length()
    products = np.fft.irfft(np.fft.rfft(long, n) * np.fft.rfft(short, n).conj())[: len(long) - len(short) + 1]
    energy = np.r_[0, np.cumsum(long**2)]
    return float((abs(products) / np.sqrt((energy[len(short) :] - energy[: -len(short)]) * (short @ short))).max())


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def report_agreement(work_directory: Path, recordings: list[Path], flags: list[str]) -> None:
    print("| Recording |", " | ".join(f"`{f}`" for f in FAMILIES), "| Correlation | Time, s | CPU, s |")
    print("|---|" + "--:|" * (len(FAMILIES) + 3))
    synthetic_path = work_directory / "synthetic.wav"
    for recording in recordings:
        wall, cpu = time.monotonic(), get_child_cpu_seconds()
        run_earshot(work_directory, "synth", recording, "-o", synthetic_path, *flags)
        wall, cpu = time.monotonic() - wall, get_child_cpu_seconds() - cpu
        expected, actual = run_earshot(work_directory, "features", "--preset", "mcdermott", recording, synthetic_path)
        cells = " | ".join(f"{compute_snr_db(f, expected, actual):.0f}" for f in FAMILIES)
        correlation = compute_max_correlation(recording, synthetic_path)
        print(f"| {recording.stem} | {cells} | {correlation:.2f} | {wall:.1f} | {cpu:.1f} |", flush=True)


def report_labels(work_directory: Path, manifest: Path, audio: Path, flags: list[str]) -> None:
    with manifest.open() as file:
        rows = [r for r in csv.DictReader(file) if r["fold"] == "5"]
    model, synthetic_path = work_directory / "model.earshot", work_directory / "synthetic.wav"
    run_earshot(work_directory, "train", manifest, "--where", "fold=1,2,3,4", "-o", model)
    print("| Class | Clips | Original named right | Synthetic named right | Both named alike |")
    print("|---|--:|--:|--:|--:|")
    totals = np.zeros(4, int)
    for texture in TEXTURES:
        counts = np.zeros(4, int)
        for clip in (audio / r["filename"] for r in rows if r["category"] == texture):
            run_earshot(work_directory, "synth", clip, "-o", synthetic_path, *flags)
            predictions = run_earshot(work_directory, "classify", "-m", model, clip, synthetic_path)
            original, synthetic = (prediction["label"] for prediction in predictions)
            counts += [1, original == texture, synthetic == texture, original == synthetic]
        print(f"| {texture} |", " | ".join(map(str, counts)), "|", flush=True)
        totals += counts
    print("| all |", " | ".join(map(str, totals)), "|")


def main() -> None:
    split = [*sys.argv, "--"].index("--")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["agreement", "labels"])
    parser.add_argument("paths", type=Path, nargs="+")
    args, flags = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    with tempfile.TemporaryDirectory() as work_directory:
        subprocess.check_call(["go", "build", "-o", work_directory, "./cmd/earshot"], cwd=Path(__file__).parents[1])
        if args.measure == "agreement":
            report_agreement(Path(work_directory), args.paths, flags)
        else:
            manifest, audio = args.paths
            report_labels(Path(work_directory), manifest, audio, flags)


if __name__ == "__main__":
    main()
