package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestCommittedFilesAreCurrent(t *testing.T) {
	for name, expected := range generateFiles() {
		if actual, err := os.ReadFile(filepath.Join("..", name)); err != nil || string(actual) != expected {
			t.Errorf("%s is stale (%v): run go generate ./internal/num/kernel", name, err)
		}
	}
}
