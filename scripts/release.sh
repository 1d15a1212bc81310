#!/usr/bin/env bash
# Builds the release archives, and their SHA256SUMS, in dist/ or $DIST.
#
#   scripts/release.sh v1.2.3                        all of them
#   scripts/release.sh v1.2.3 earshot/linux/arm64    only these
#
# It needs Go, git, tar and, for Windows, zip.
set -euo pipefail

if [[ ! ${1:-} =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]; then
	echo "usage: $0 vMAJOR.MINOR.PATCH [PROGRAM/OS/ARCH...]" >&2
	exit 2
fi
version=$1
shift
if (($# == 0)); then
	set -- earshot/{linux,darwin,windows}/{amd64,arm64} earshot-cluster/linux/{amd64,arm64}
fi

mkdir -p "${DIST:=$(dirname "$0")/../dist}"
dist=$(cd "$DIST" && pwd)
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
export CGO_ENABLED=0

# build PROGRAM DIRECTORY
build() {
	go build -trimpath -ldflags "-s -w -X $(go list -m)/cmd/internal/cli.version=$version" -o "$2/" "./cmd/$1"
}

# completions PROGRAM DIRECTORY asks a build for this machine, whatever the target.
completions() {
	[[ -d $work/host/$1 ]] || GOOS='' GOARCH='' build "$1" "$work/host/$1"
	mkdir "$2"
	local pair
	for pair in "bash:$1.bash" "zsh:_$1" "fish:$1.fish" "powershell:$1.ps1"; do
		"$work/host/$1/$1" completion "${pair%%:*}" >"$2/${pair#*:}"
	done
}

# licences PROGRAM DIRECTORY copies those of Go and of each linked module, with any
# that lie further in, where a module holds code or fonts from elsewhere.
licences() {
	local module root file
	mkdir -p "$2/go"
	cp "$(go env GOROOT)/LICENSE" "$2/go/"
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' "./cmd/$1" | sort -u |
		while read -r module root; do
			(cd "$root" && find . -type f ! -name '*.go' ! -path '*/testdata/*' \
				\( -iname '*licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -iname 'patents*' \
				-o -iname 'e[dp]l-v*' -o -ipath './*licen[cs]es/*' \)) |
				while read -r file; do
					mkdir -p "$2/$module/$(dirname "$file")"
					cat "$root/$file" >"$2/$module/$file"
				done
			if [[ ! -d $2/$module ]]; then
				echo "$module is linked into $1 and states no licence" >&2
				exit 1
			fi
		done
}

archives=()
for target; do
	IFS=/ read -r program GOOS GOARCH <<<"$target"
	export GOOS GOARCH
	name=${program}_${version#v}_${GOOS}_$GOARCH
	build "$program" "$work/$name"
	completions "$program" "$work/$name/completions"
	licences "$program" "$work/$name/licences"
	# Only tracked files, so that nothing left in the checkout is published.
	git ls-files -z --error-unmatch LICENSE NOTICE README.md CHANGELOG.md docs examples ':!*.sh' ':!*.go' |
		tar -c --null -T - -f - | tar -xf - -C "$work/$name"

	if [[ $GOOS == windows ]]; then
		archive=$name.zip
		(cd "$work" && zip -qrX "$archive" "$name")
	else
		archive=$name.tar.gz
		tar -czf "$work/$archive" --owner=0 --group=0 --numeric-owner -C "$work" "$name"
	fi
	mv "$work/$archive" "$dist/"
	archives+=("$archive")
	echo "$dist/$archive"
done

cd "$dist"
if command -v sha256sum >/dev/null; then
	sha256sum "${archives[@]}"
else
	shasum -a 256 "${archives[@]}"
fi >SHA256SUMS
