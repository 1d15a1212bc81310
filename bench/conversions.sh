#!/bin/bash
# Counts the clips of ESC-50's fold 5 that keep their top class when they are
# converted, under a model of folds 1 to 4. It fails if any share is below 97%.
#
# Usage: bench/conversions.sh ESC50.csv WORK
# The clips are in audio/ beside the CSV. WORK keeps the model and the converted
# clips (1 GB) for the next run. Needs ffmpeg, jq, and earshot on PATH or in $EARSHOT.
set -euo pipefail
manifest=$1 work=$2 earshot=${EARSHOT:-earshot}
audio=$(dirname "$manifest")/audio
mapfile -t clips < <(awk -F, '$2 == 5 { print $1 }' "$manifest")

conversions=(stereo-44k-24bit float-48k float-20dB-softer)
declare -A options=(
	[stereo-44k-24bit]='-ar 44100 -ac 2 -c:a pcm_s24le'
	[float-48k]='-ar 48000 -c:a pcm_f32le'
	[float-20dB-softer]='-af volume=-20dB -c:a pcm_f32le'
)

# convert writes every conversion of some clips. One ffmpeg does them all, since
# starting it costs more than a clip does.
convert() {
	local inputs=() outputs=() flags place=0
	for clip; do
		inputs+=(-i "$audio/$clip")
		for name in "${conversions[@]}"; do
			read -ra flags <<<"${options[$name]}"
			outputs+=(-map "$place:a" "${flags[@]}" "$work/$name/${clip%.*}.wav")
		done
		place=$((place + 1))
	done
	ffmpeg -nostdin -y -v error "${inputs[@]}" "${outputs[@]}"
}

# top prints each clip's name and top class, sorted.
top() {
	"$earshot" classify -m "$work/model.earshot" --format json "$@" |
		jq -r '[(.file | sub(".*/"; "") | sub("[.][^.]*$"; "")), .top[0].label // .label] | @tsv' | sort
}

mkdir -p "${conversions[@]/#/$work/}"
if [[ ! -e $work/converted ]]; then
	for ((i = 0; i < ${#clips[@]}; i += 25)); do convert "${clips[@]:i:25}"; done
	touch "$work/converted"
fi
[[ -e $work/model.earshot ]] || "$earshot" train "$manifest" --where fold=1,2,3,4 -o "$work/model.earshot" >/dev/null

top "${clips[@]/#/$audio/}" >"$work/original.tsv"
status=0
for name in "${conversions[@]}"; do
	top "$work/$name" >"$work/$name.tsv"
	kept=$(comm -12 "$work/original.tsv" "$work/$name.tsv" | wc -l)
	printf '%-18s %d of %d\n' "$name" "$kept" "${#clips[@]}"
	((100 * kept >= 97 * ${#clips[@]})) || status=1
done
exit $status
