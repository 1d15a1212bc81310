"""Times earshot, beside YAMNet in the same run, and prints the tables of docs/benchmarks.md.

DATA holds esc50/esc50.csv with its audio at 16 kHz, soundscape/recording.flac, yamnet/yamnet.tflite, and what
builtin/rebuild.sh needs. It needs Go, ffmpeg, GNU time, soundfile, TensorFlow and an idle machine.
"""

import argparse
import csv
import functools
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", EARSHOT_CACHE="off")

import numpy as np  # noqa: E402
import soundfile  # noqa: E402

REPOSITORY = Path(__file__).resolve().parent.parent
RATE = 16000
# A shared machine's speed drifts, so each ratio is the median over rounds in which both sides run.
ROUND_COUNT = 7
GROWTH_ROUND_COUNT = 3


class Cost(NamedTuple):
    wall: float  # seconds
    cpu: float
    megabytes: float


def time_command(*command: object) -> Cost:
    """GNU time gives the peak memory of the command alone."""
    start = time.perf_counter()
    timed = ["time", "-f", "%U %S %M", *map(str, command)]
    process = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    if process.returncode:
        raise RuntimeError(f"{timed} exited with {process.returncode}: {process.stderr}")
    user, system, kibibytes = map(float, process.stderr.splitlines()[-1].split())
    return Cost(time.perf_counter() - start, user + system, kibibytes * 1024 / 1e6)


def time_two_copies(*command: object) -> float:
    """Returns their mean wall seconds when they run at once, which shows what the machine's second core is worth."""
    with ThreadPoolExecutor(2) as pool:
        return statistics.mean(pool.map(lambda _: time_command(*command).wall, range(2)))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    with path.open("w") as file:
        csv.writer(file).writerows([header, *rows])
    return path


class Benchmark:
    def __init__(self, data: Path, work_directory: Path) -> None:
        self.data, self.work_directory = data, work_directory
        self.earshot = work_directory / "earshot"
        subprocess.run(["go", "build", "-o", self.earshot, "./cmd/earshot"], cwd=REPOSITORY, check=True)
        with (data / "esc50/esc50.csv").open() as file:
            self.rows = list(csv.DictReader(file))
        self.clips = [work_directory / f"{Path(row['filename']).stem}.wav" for row in self.rows]
        for clip in self.clips:
            soundfile.write(clip, soundfile.read(data / f"esc50/audio/{clip.stem}.mp3")[0], RATE, "PCM_16")

    def convert_recording(self, suffix: str, seconds: float = 1200, options: str = "") -> Path:
        """Returns the soundscape, cut or looped. Only a WAV stays at 16 kHz in mono."""
        options = options or ("" if suffix == "wav" else "-ar 48000 -ac 2")
        path = self.work_directory / f"{seconds}{options.replace(' ', '')}.{suffix}"
        if not path.exists():
            source = self.data / "soundscape/recording.flac"
            time_command("ffmpeg", "-nostdin", "-stream_loop", -1, "-i", source, "-t", seconds, *options.split(), path)
        return path

    def load_yamnet(self, paths: list[Path], piece_seconds: int) -> Callable[[], float]:
        """Returns a function that runs YAMNet on one thread, and gives its CPU seconds without start-up."""
        import tensorflow as tf

        interpreter = tf.lite.Interpreter(str(self.data / "yamnet/yamnet.tflite"), num_threads=1)
        input_index = interpreter.get_input_details()[0]["index"]
        interpreter.resize_tensor_input(input_index, [piece_seconds * RATE])
        interpreter.allocate_tensors()

        def time_yamnet() -> float:
            start = time.process_time()
            for path in paths:
                for piece in soundfile.blocks(path, piece_seconds * RATE, dtype="float32", fill_value=0):
                    interpreter.set_tensor(input_index, piece)
                    interpreter.invoke()
            return time.process_time() - start

        return time_yamnet

    def time_peer(self) -> None:
        """Counts earshot's start-up, and for MP3 adds ffmpeg's decoding to YAMNet's time."""
        clips, wav, mp3 = self.clips[::4], self.convert_recording("wav"), self.convert_recording("mp3")
        time_clips, time_wav = self.load_yamnet(clips, 5), self.load_yamnet([wav], 30)
        decode = ["ffmpeg", "-nostdin", "-i", mp3, "-ar", RATE, "-ac", 1, "-f", "null", "-"]
        cases: list[tuple[str, list[object], Callable[[], float]]] = [
            ("`classify`, 500 WAV clips of 5 s", ["classify", *clips], time_clips),
            ("`detect`, 20 minutes of 16 kHz WAV", ["detect", wav], time_wav),
            (
                "`detect`, the same as 48 kHz stereo MP3",
                ["detect", mp3],
                lambda: time_wav() + time_command(*decode).cpu,
            ),
        ]
        print_header("CPU time on one core", "earshot", "YAMNet", "Times as fast", "Range")
        for name, command, time_yamnet in cases:
            pairs = [
                (time_command(self.earshot, *command, "--threads=1").cpu, time_yamnet()) for _ in range(ROUND_COUNT)
            ]
            ratios = [peer / own for own, peer in pairs]
            times = [f"{statistics.median(column):.2f} s" for column in zip(*pairs, strict=True)]
            print_row(name, *times, f"{statistics.median(ratios):.1f}", f"{min(ratios):.1f} to {max(ratios):.1f}")

    def time_cores(self) -> None:
        print_header("`detect` on 20 minutes", "Gain from two cores", "Cores kept busy", "Gain of two processes")
        for suffix in ("wav", "mp3", "flac", "opus"):
            command = [self.earshot, "detect", self.convert_recording(suffix), "--threads"]
            rounds = []
            for _ in range(ROUND_COUNT):
                one, two = time_command(*command, 1), time_command(*command, 2)
                rounds.append((one.wall / two.wall, two.cpu / two.wall, 2 * one.wall / time_two_copies(*command, 1)))
            print_row(suffix.upper(), *(f"{statistics.median(column):.2f}" for column in zip(*rounds, strict=True)))

    def list_growth_commands(self, scale: int) -> dict[str, list[object]]:
        directory = self.work_directory / f"scale{scale}"
        directory.mkdir()
        model, index, wav = directory / "model", directory / "index", self.convert_recording("wav", 600 * scale)
        labelled = sorted(zip(self.clips, self.rows, strict=True), key=lambda pair: pair[1]["category"])[:: 10 // scale]
        clips = [clip for clip, _ in labelled]
        rows = [(clip, row["category"], row["src_file"]) for clip, row in labelled]
        manifest = write_table(directory / "clips.csv", ("file", "label", "group"), rows)
        few_clips = write_table(directory / "few.csv", ("file", "label", "group"), rows[: len(rows) // 10])
        events = [(f"{i // 100}.wav", i % 100, i % 100 + 0.5, i % 7) for i in range(20_000 * scale)]
        event_list = write_table(directory / "events.csv", ("file", "start", "end", "label"), events)
        card = directory / "card"
        card.mkdir()
        for i in range(1000 * scale):
            os.link(clips[i // 5], card / f"{i}.wav")  # duplicates are read in full, so both scales have the same share
            (card / f"{i}.txt").write_text(f"1\t2\tcall{i % 3}\n")
        survey = directory / "survey"
        survey.mkdir()
        for i, clip in enumerate(clips):
            os.link(clip, survey / time.strftime("%Y%m%d_%H%M%S.wav", time.gmtime(1.78e9 + 3600 * i)))
        survey_flags = ["--counts", directory / "counts.csv", "--report", directory / "report.html"]
        commands: dict[str, list[object]] = {
            "`classify`, 200 clips": ["classify", *clips],
            "`features`, 200 clips": ["features", *clips, "--format=csv"],
            "`train`, 200 clips": ["train", manifest, "-o", model],
            "`eval -m`, 200 clips": ["eval", "-m", "builtin", manifest],
            "`eval`, 20 clips": ["eval", few_clips],
            "`train --events`, 20 clips": ["train", "--events", few_clips, "-o", model],
            "`train --normal`, 10 minutes": ["train", "--normal", wav, "-o", directory / "normal"],
            "`detect` with the first of those models": ["detect", "-m", self.work_directory / "scale1/normal", wav],
            "`detect`, 10 minutes": ["detect", wav],
            "`detect --counts --report`, 200 clips": ["detect", survey, *survey_flags],
            "`features --hop 1`, 10 minutes": ["features", wav, "--hop=1", "-o", directory / "export.npz"],
            "`match`, 10 minutes": ["match", "-r", self.clips[1], wav],
            "`index`, 10 minutes": ["index", "-i", index, wav],
            "`search` in that index": ["search", "-i", index, self.clips[1]],
            "`score`, 20,000 events": ["score", event_list, event_list, "--duration=1h"],
            "`info`, 1,000 labelled recordings": ["info", card],
        }
        for suffix in ("mp3", "opus", "webm"):
            path = self.convert_recording(suffix, 360 * scale)
            segments = [(path, i % 2, 12 * i, 12 * i + 2) for i in range(30 * scale)]
            table = write_table(directory / f"{suffix}.csv", ("file", "label", "start", "end"), segments)
            commands[f"`info`, 30 segments of one {suffix.upper()} file"] = ["info", table]
        return commands

    def time_growth(self) -> None:
        print_header("CPU time and peak memory", "Usual input", "Ten times as much", "Ratio of times")
        usual, large = self.list_growth_commands(1), self.list_growth_commands(10)
        for name in usual:
            rounds = []
            for _ in range(GROWTH_ROUND_COUNT):
                if name.startswith("`index`"):  # or it would find the recording indexed
                    for path in self.work_directory.glob("scale*/index*"):
                        path.unlink()
                rounds.append([time_command(self.earshot, *commands[name]) for commands in (usual, large)])
            costs = sorted(rounds, key=lambda pair: pair[1].cpu / pair[0].cpu)[GROWTH_ROUND_COUNT // 2]
            cells = [f"{cost.cpu:.2f} s, {cost.megabytes:,.0f} MB" for cost in costs]
            print_row(name, *cells, f"{costs[1].cpu / costs[0].cpu:.1f}")

    def time_inputs(self) -> None:
        short_clips, lengths = self.work_directory / "short", range(800, 21_800, 7)
        short_clips.mkdir()
        for i, length in enumerate(lengths):
            soundfile.write(short_clips / f"{i}.wav", soundfile.read(self.clips[i // 2], length)[0], RATE, "PCM_16")
        inputs = [("3,000 files of 0.05 to 1.4 s", short_clips, sum(lengths) / RATE)]
        for rate in (8000, 16_000, 44_101, 384_000):
            inputs.append((f"{rate:,} Hz WAV", self.convert_recording("wav", 300, f"-ar {rate}"), 300))
        for suffix in ("flac", "mp3", "opus", "m4a"):
            inputs.append((f"48 kHz stereo {suffix.upper()}", self.convert_recording(suffix, 300), 300))
        print_header("Times real time, on all cores", "classify", "detect", "index", "match")
        for i, (name, path, seconds) in enumerate(inputs):
            commands: list[list[object]] = [
                ["classify"],
                ["detect"],
                ["index", "-i", self.work_directory / f"{i}.index"],
            ]
            costs = [
                time_command(self.earshot, *command, path) for command in [*commands, ["match", "-r", self.clips[1]]]
            ]
            print_row(name, *(f"{seconds / cost.wall:,.0f}" for cost in costs))

    def time_training(self) -> None:
        windows = [
            (clip, row["category"], row["src_file"], i / 16, i / 16 + 1)
            for clip, row in zip(self.clips, self.rows, strict=True)
            for samples in [soundfile.read(clip)[0]]
            for i in range(64)
            if np.abs(samples[1000 * i : 1000 * i + RATE]).max() > 1e-3
        ]
        order = np.random.default_rng(1).permutation(len(windows))
        train = functools.partial(time_command, self.earshot, "train", "-o", self.work_directory / "model")
        costs = {"ESC-50, as MP3": train(self.data / "esc50/esc50.csv")}
        for count in (10_000, 100_000):
            header, rows = ("file", "label", "group", "start", "end"), [windows[i] for i in sorted(order[:count])]
            costs[f"{count:,} windows of 1 s"] = train(write_table(self.work_directory / "windows.csv", header, rows))
        costs["Both built-in models"] = time_command(REPOSITORY / "builtin/rebuild.sh", self.data, self.work_directory)
        print_header("Training, on all cores", "Time", "Peak memory")
        for name, cost in costs.items():
            print_row(name, f"{cost.wall:.0f} s", f"{cost.megabytes:,.0f} MB")


def main() -> None:
    tables = ["peer", "cores", "growth", "inputs", "training"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    args = parser.parse_args()
    processor = Path("/proc/cpuinfo").read_text()
    vector_set = "AVX-512" if "avx512vl" in processor else "AVX2" if "avx2" in processor else "no AVX2"
    print(*re.findall(r"(?:model name|cpu family).*", processor)[:2], vector_set, sep="\n")
    with tempfile.TemporaryDirectory() as directory:
        benchmark = Benchmark(args.data.resolve(), Path(directory))
        for table in args.only:
            getattr(benchmark, f"time_{table}")()


if __name__ == "__main__":
    main()
