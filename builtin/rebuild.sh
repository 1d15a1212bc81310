#!/bin/sh
# Trains the built-in models afresh. Usage: builtin/rebuild.sh [DATA [OUTPUT_DIRECTORY]]
# DATA holds esc50/esc50.csv with its audio, at 16 kHz, everyday/train and ambient. It needs ffmpeg.
set -eu
export GOTOOLCHAIN=go1.27.3
data=$(cd "${1:-$(dirname "$0")/../../shared/data}" && pwd)
everyday=${EVERYDAY:-$data/everyday/train}
output=$(cd "${2:-$(dirname "$0")/models}" && pwd)
cd "$(dirname "$0")"

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
manifest=$work/manifest.csv
# add LABEL FILE... lists recordings, each as its own group.
add() {
	label=$1
	shift
	for file; do echo "\"$file\",$label,${file##*/}"; done >>"$manifest"
}
# The models learn everyday sounds as classes, so they need none as negatives.
train() { go run -tags nobuiltin ../cmd/earshot train "$manifest" --rate 16000 --no-everyday "$@"; }

echo file,label,group >"$manifest"
awk -F, -v audio="$data/esc50/audio" 'NR > 1 { sub(/wav$/, "mp3", $1); print "\"" audio "/" $1 "\"," $4 "," $6 }' \
	"$data/esc50/esc50.csv" >>"$manifest"
add speech "$everyday"/speech/*
add music "$everyday"/music/*
credit='Trained on ESC-50 (K. J. Piczak, 2015; clips from Freesound). CC BY-NC 3.0: non-commercial use only.'
credit="$credit Speech: LibriSpeech (V. Panayotov and others). Music: Tanner Helland. Both CC BY 4.0."
train --credit "$credit" -o "$output/classifier.earshot"

# The ambiences of rain, birds, wind and crickets are kept for testing the detector.
add background "$data/ambient/boat.mp3" "$data/ambient/city.mp3" "$data/ambient/coffee-shop.mp3" "$everyday"/home/*
# Plain noise resembles rain and wind, and is a microphone's own sound.
for color in white pink brown; do
	for seed in 1 2 3; do
		ffmpeg -v error -f lavfi -i "anoisesrc=d=15:r=16000:a=0.$seed:c=$color:s=$seed" "$work/$color$seed.wav"
	done
done
add background "$work"/*.wav
credit="$credit Backgrounds: Speech Commands (P. Warden, CC BY 4.0) and, from the Blanket app, Boat (Falcet, CC0) and"
credit="$credit City (gezortenplotz, CC BY), both edited by Porrumentzio, and Restaurant Ambiance (stephan, public domain)."
train --events --seed 3 --credit "$credit" -o "$output/detector.earshot"
