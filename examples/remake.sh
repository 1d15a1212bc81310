#!/bin/sh
# Synthesises the example sounds afresh. Usage: examples/remake.sh [AMBIENCES]
# AMBIENCES holds the recordings that CREDITS.md names. Needs ffmpeg.
set -eu
ambiences=$(cd "${1:-$(dirname "$0")/../../shared/data/ambient}" && pwd)
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
go build -o "$scratch/earshot" ../cmd/earshot

# example NAME SOURCE [FLAG...] writes NAME.wav, with 16 bits a sample.
# Each has its own seed, since the waveforms of one seed correlate.
seed=0
example() {
	name=$1 seed=$((seed + 1))
	shift
	echo "$name.wav"
	"$scratch/earshot" synth "$@" -o "$scratch/$name.wav" --level -30 --seed $seed
	ffmpeg -v error -y -i "$scratch/$name.wav" -c:a pcm_s16le -bitexact "$name.wav"
}

example fire "$ambiences/fireplace.mp3" --from 5 --to 10 --families all
example crickets "$ambiences/summer-night.mp3" --to 5
example birds "$ambiences/birds.mp3" --to 10
example wind "$ambiences/wind.mp3"
