package cli

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/earshot-audio/earshot/internal/testkit"
)

const storedDetector = "../../../testdata/v1-detector.earshot"

var updateScripts = flag.Bool("update", false, "rewrite the files that scripts compare with cmp")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"earshot": func() { os.Exit(Main()) }})
}

func TestScripts(t *testing.T) { runScripts(t, "testdata") }

func TestScriptsLong(t *testing.T) {
	testkit.Long(t)
	runScripts(t, "testdata/long")
}

// runScripts runs a directory's *.txtar. It adds the commands needs, sound and status.
func runScripts(t *testing.T, directory string) {
	testscript.Run(t, testscript.Params{
		Dir:                 directory,
		RequireExplicitExec: true,
		UpdateScripts:       *updateScripts,
		Setup: func(env *testscript.Env) error {
			env.Values[testKey{}] = env.T()
			env.Setenv("HOME", filepath.Join(env.WorkDir, ".home")) // isolates the cache
			detector, err := filepath.Abs(storedDetector)
			env.Setenv("DETECTOR", detector)
			// Its classes are bird, buzz and knocks.
			env.Setenv("CLASSIFIER", filepath.Join(filepath.Dir(detector), "v1-classifier.earshot"))
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"needs": requireResources, "sound": writeSound, "status": execWithStatus,
		},
	})
}

type testKey struct{}

// requireResources skips the script as testkit would skip a test:
//
//	needs data          the shared recordings, which $DATA then names
//	needs ffmpeg sox    programs
func requireResources(ts *testscript.TestScript, _ bool, args []string) {
	tb := ts.Value(testKey{}).(testing.TB)
	for _, name := range args {
		if name == "data" {
			ts.Setenv("DATA", testkit.Data(tb))
		} else {
			testkit.Program(tb, name)
		}
	}
}

// execWithStatus is exec for a program that must exit with a given status:
//
//	status 2 earshot --no-such-flag
func execWithStatus(ts *testscript.TestScript, _ bool, args []string) {
	actual := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		actual, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(actual) != args[0] {
		ts.Fatalf("exit status is %d, expected %s", actual, args[0])
	}
}

// writeSound writes a mono 16-bit WAV file:
//
//	sound [-rate HZ] [-seed N] [-n COUNT] FILE PART...
//
// The parts follow one another. A part is one or more sounds joined by +, each
// tone:SECONDS:HZ, chirps:SECONDS:HZ, clicks:SECONDS:PER_SECOND, noise:SECONDS
// or silence:SECONDS, with an optional *GAIN:
//
//	sound long.wav noise:3*0.1 tone:1:880+noise:1*0.1 noise:3*0.1
//
// With -n it writes that many variants, numbered from 0 where FILE has %d. They
// differ in their noise, and by up to 5% in pitch and click rate.
func writeSound(ts *testscript.TestScript, _ bool, args []string) {
	flags := flag.NewFlagSet("sound", flag.ContinueOnError)
	rate, seed, count := flags.Int("rate", 16000, ""), flags.Uint64("seed", 1, ""), flags.Int("n", 1, "")
	ts.Check(flags.Parse(args))
	random := rand.New(rand.NewPCG(*seed, 0))
	for variant := range *count {
		detune := 1.0
		if *count > 1 {
			detune = 0.95 + 0.1*random.Float64()
		}
		var samples []float32
		for _, part := range flags.Args()[1:] {
			var mix []float32
			for spec := range strings.SplitSeq(part, "+") {
				sound, err := generateSound(spec, *rate, detune, random.Uint64())
				ts.Check(err)
				mix = testkit.Mix(mix, sound)
			}
			samples = append(samples, mix...)
		}
		path := ts.MkAbs(strings.ReplaceAll(flags.Arg(0), "%d", strconv.Itoa(variant)))
		testkit.WriteFile(ts.Value(testKey{}).(testing.TB), path, testkit.WAV(*rate, samples))
	}
}

func generateSound(spec string, rate int, detune float64, seed uint64) ([]float32, error) {
	if sound, factor, hasGain := strings.Cut(spec, "*"); hasGain {
		samples, err := generateSound(sound, rate, detune, seed)
		gain, gainErr := strconv.ParseFloat(factor, 64)
		return testkit.Gain(samples, gain), errors.Join(err, gainErr)
	}
	var seconds, hz float64
	kind, numbers, _ := strings.Cut(spec, ":")
	count, _ := fmt.Sscanf(numbers, "%g:%g", &seconds, &hz)
	switch {
	case kind == "silence" && count == 1:
		return testkit.Silence(rate, seconds), nil
	case kind == "noise" && count == 1:
		return testkit.Noise(rate, seconds, seed), nil
	case kind == "tone" && count == 2:
		return testkit.Tone(rate, seconds, hz*detune), nil
	case kind == "chirps" && count == 2:
		return testkit.Chirps(rate, seconds, hz*detune), nil
	case kind == "clicks" && count == 2:
		return testkit.Clicks(rate, seconds, hz*detune, seed), nil
	}
	return nil, fmt.Errorf("unknown sound %q", spec)
}

// A process records a program's standard output and standard error together.
type process struct {
	*exec.Cmd
	t      *testing.T
	mu     sync.Mutex
	buffer bytes.Buffer
}

func startProcess(t *testing.T, name string, args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.Command(name, args...), t: t}
	p.Stdout, p.Stderr = p, p
	p.WaitDelay = time.Second
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.terminate(os.Kill) })
	return p
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.buffer.Write(text)
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.buffer.String()
}

func (p *process) terminate(signal os.Signal) error {
	_ = p.Process.Signal(signal) // it may have exited
	return p.Wait()
}

// waitUntil polls isDone, and fails the test after a minute.
func (p *process) waitUntil(expected string, isDone func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); !isDone(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s: timeout waiting for %s; output:\n%s", p.Path, expected, p.output())
		}
	}
}

func (p *process) waitForOutput(pattern string) {
	p.t.Helper()
	re := regexp.MustCompile("(?s)" + pattern)
	p.waitUntil(pattern, func() bool { return re.MatchString(p.output()) })
}
