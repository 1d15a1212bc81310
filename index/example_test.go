package index_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/earshot-audio/earshot/index"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func ExampleIndex_Search() {
	ctx := context.Background()
	archive, err := os.MkdirTemp("", "archive")
	exitOnError(err)
	defer os.RemoveAll(archive)
	for name, sound := range map[string][]float32{
		"wren.wav":  testkit.Chirps(16000, 1, 2000),
		"robin.wav": testkit.Chirps(16000, 1, 1800),
		"rain.wav":  testkit.Noise(16000, 1, 1),
	} {
		exitOnError(os.WriteFile(filepath.Join(archive, name), testkit.WAV(16000, sound), 0o600))
	}

	ix, err := index.Create(ctx, filepath.Join(archive, "archive.index"), index.Settings{})
	exitOnError(err)
	defer ix.Close()
	_, err = ix.Update(ctx, []string{archive}, index.UpdateOptions{})
	exitOnError(err)

	wren, err := ix.Example(ctx, index.Span{File: filepath.Join(archive, "wren.wav")})
	exitOnError(err)
	hits, err := ix.Search(ctx, index.Query{Like: []index.Example{wren}})
	exitOnError(err)
	for _, hit := range hits {
		fmt.Println(filepath.Base(hit.File))
	}
	// Output:
	// robin.wav
	// rain.wav
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
