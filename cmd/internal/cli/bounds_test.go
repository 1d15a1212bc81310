package cli

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/earshot-audio/earshot/internal/testkit"
)

// Each numeric flag of each command, with a huge value, must end in a result or a message.
func TestNumericFlagsAreBounded(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	directory, detector := t.TempDir(), must(filepath.Abs(storedDetector))
	for i := range 8 {
		sound := testkit.Chirps(8000, 0.5, float64(500+200*i))
		testkit.WriteFile(t, filepath.Join(directory, "sounds", fmt.Sprintf("%d/%d.wav", i%2, i)),
			testkit.WAV(8000, sound))
	}
	testkit.WriteFile(t, filepath.Join(directory, "labels.txt"), []byte("1\t2\ta\n"))
	const sound = "sounds/0/0.wav"
	argsByCommand := map[string]string{
		"classify": sound + " -m " + detector, "train": "sounds -o model --no-everyday", "eval": "sounds --no-everyday",
		"features": sound, "detect": sound + " -m " + detector, "listen": sound + " --raw s16le --rate 8k -m " +
			detector,
		"match": sound + " " + sound, "score": "labels.txt labels.txt", "index": "sounds -i index",
		"search": sound + " -i index", "synth": sound + " -o out.wav --steps 1 --duration 1",
		"serve":         "--addr 127.0.0.1:0",
		"study texture": "sounds", "study compressed": "sounds --targets 2 --interferers 2 --sizes 8 --draws 1",
		"info": sound,
	}
	runEarshot(t, "index", filepath.Join(directory, "sounds"), "-i", filepath.Join(directory, "index"))
	var visitCommand func(cmd *cobra.Command)
	visitCommand = func(cmd *cobra.Command) {
		for _, child := range cmd.Commands() {
			visitCommand(child)
		}
		name := strings.TrimPrefix(cmd.CommandPath(), "earshot ")
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			numericTypes := []string{"int", "int64", "float64", "intSlice", "float64Slice", "TIME", "HZ", "M"}
			if !slices.Contains(numericTypes, flag.Value.Type()) {
				return
			}
			for _, value := range []string{"1000000000", "1000000000000000000"} {
				args := strings.Fields(name + " " + argsByCommand[name] + " --" + flag.Name + "=" + value)
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
				command := exec.CommandContext(ctx, "earshot", args...)
				command.Dir, command.Env = directory, append(command.Environ(), "EARSHOT_CACHE=off")
				output, _ := command.CombinedOutput()
				cancel()
				if command.ProcessState.ExitCode() < 0 || strings.Contains(string(output), "goroutine ") {
					t.Errorf("earshot %s: %v\n%.300s", args, command.ProcessState, output)
				}
			}
		})
	}
	visitCommand(newRootCommand(&app{}))
}
