#!/usr/bin/env bash
# Checks the last commit as a stranger gets it, away from the checkout: from an
# unpacked archive, from `go install` in a clone, and as a library.
set -euo pipefail

version=v0.0.0-check

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone -q "$(dirname "$0")/.." "$work/clone"
cd "$work"

fail() {
	echo "check-release: $*" >&2
	exit 1
}

# main_job EARSHOT EXAMPLES uses both built-in models, and then trains one.
main_job() {
	local sound
	[[ $("$1" classify "$2/fire.wav" --format json) == *'"top":[{"label":"crackling_fire"'* ]] || fail "$1 does not hear fire"
	"$1" detect "$2/fire.wav" >/dev/null
	{
		echo file,label,start,end
		for sound in crickets fire; do
			printf '%s\n' "$2/$sound.wav,$sound,"{0\,2,1\,3,2\,4,3\,5}
		done
	} >sounds.csv
	"$1" train sounds.csv -o own.earshot >/dev/null
	[[ $("$1" classify -m own.earshot "$2/fire.wav" --format json) == *'"top":[{"label":"fire"'* ]] || fail "$1 does not learn fire"
}

os=$(go env GOOS) arch=$(go env GOARCH)
tar -xzf "$(DIST=dist clone/scripts/release.sh "$version" "earshot/$os/$arch")"
unpacked=$work/earshot_${version#v}_${os}_$arch
main_job "$unpacked/earshot" "$unpacked/examples"
[[ $("$unpacked/earshot" --version) == *" $version" ]] || fail "the version is not set"
for file in LICENSE NOTICE completions/earshot.bash licences/github.com/{spf13/cobra/LICENSE.txt,eclipse/paho.golang/edl-v10}; do
	[[ -s $unpacked/$file ]] || fail "the archive lacks $file"
done
DIST=dist clone/scripts/release.sh "$version" "earshot-cluster/$os/$arch" >/dev/null # fails if a module has no licence

# With the release's flags, the builds below find its packages in Go's cache.
export CGO_ENABLED=0 GOFLAGS="${GOFLAGS:-} -trimpath"
GOBIN=$work/bin go -C clone install ./cmd/earshot
main_job bin/earshot "$work/clone/examples"

# go install keeps the debugging information.
for limit in "45000000 $unpacked/earshot" "52000000 bin/earshot"; do
	read -r most_bytes binary <<<"$limit"
	bytes=$(wc -c <"$binary")
	((bytes < most_bytes)) || fail "$binary takes $bytes bytes"
	[[ $(go version -m "$binary") != *@(go.temporal.io|minio-go)* ]] || fail "$binary links the cluster's libraries"
	echo "${binary#"$work/"}: $bytes bytes"
done

module=$(go -C clone list -m)
mkdir program
cat >program/main.go <<GO
package main

import ("context"; "fmt"; "log"; "os"; "$module")

func main() {
	model, err := earshot.Load(os.Args[1])
	if err != nil { log.Fatal(err) }
	result, err := model.ClassifyFile(context.Background(), os.Args[2])
	fmt.Println(result.Top[0].Label, err)
}
GO
cd program
go mod init example.com/program 2>/dev/null
go mod edit -require "$module@v0.0.0" -replace "$module=../clone"
[[ $(go run -mod=mod . ../own.earshot "$unpacked/examples/fire.wav") == "fire <nil>" ]] || fail "the importing program does not hear fire"
echo "the archive, go install and the library all work"
