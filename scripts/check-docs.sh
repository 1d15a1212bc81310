#!/usr/bin/env bash
# Runs the code blocks of the tutorial and of the page on vectors, away from the checkout.
# It needs Python with numpy, matplotlib and scikit-learn, and ruff and mypy.
set -euo pipefail
cd "$(dirname "$0")/.."
docs=$PWD/docs work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go build -o "$work/bin/" ./cmd/earshot
cp -R examples "$work"
cd "$work"
export PATH=$work/bin:$PATH EARSHOT_CACHE=off

# print_blocks LANGUAGE PAGE
print_blocks() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`\`\`/!p;}" "$docs/$2"; }

print_blocks sh tutorial.md | sh -e >tutorial.txt
grep -E 'wind.wav +unknown' tutorial.txt

print_blocks sh vectors.md | sh -e
print_blocks python vectors.md >example.py
ruff check example.py
mypy --strict --ignore-missing-imports example.py
MPLBACKEND=agg python example.py | tee clusters.txt
test -s modulation.png
# Each of the four sounds is one cluster, of its own.
test "$(grep -o '\[[0-9]\]$' clusters.txt | sort -u | wc -l)" -eq 4
