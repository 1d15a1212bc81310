//go:build !nobuiltin

package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/earshot-audio/earshot"
	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/internal/testkit"
)

func (b *broker) publishRetained(t *testing.T, topic, payload string) {
	command := exec.Command(testkit.Program(t, "mosquitto_pub"),
		"-h", "127.0.0.1", "-p", b.port, "-u", "ha", "-P", "swordfish", "-q", "1", "-r", "-t", topic, "-m", payload)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// writeHomeConfig writes the documented configuration, with the addresses of the test's servers.
func writeHomeConfig(t *testing.T, b *broker, porch, hall *camera, doorbell []float32) (path string) {
	directory := t.TempDir()
	config := strings.NewReplacer(
		"earshot@homeassistant.local", "ha@127.0.0.1:"+b.port, "/var/lib/earshot/clips", "clips",
		"rtsp://admin@porch-camera", "http://admin@"+porch.Listener.Addr().String(),
		"rtsp://admin@hall-camera", "http://admin@"+hall.Listener.Addr().String(),
	).Replace(string(must(os.ReadFile("../../../examples/home.toml"))))
	testkit.WriteFile(t, filepath.Join(directory, "sounds", "doorbell.wav"), testkit.WAV(16000, doorbell))
	return testkit.WriteFile(t, filepath.Join(directory, "home.toml"), []byte("stall = '10m'\n"+config))
}

func TestListenAtHomeThroughRestarts(t *testing.T) {
	t.Parallel()
	b, porch, hall := newBroker(t), newCamera(t), newCamera(t)
	doorbell := slices.Concat(testkit.Chirps(16000, 1, 900), testkit.Clicks(16000, 1, 7, 1))
	config := writeHomeConfig(t, b, porch, hall, doorbell)
	startListener := func() *process {
		return startProcess(t, "env", "MQTT_PASSWORD=swordfish", "CAMERA_PASSWORD=hunter2", "earshot", "listen",
			"--config", config, "--format", "json")
	}
	b.publishRetained(t, "homeassistant/binary_sensor/earshot_porch/cat/config", "{}")
	b.publishRetained(t, "earshot/porch/cat/state", "ON")
	subscriber, listener := b.subscribe(t), startListener()
	for _, pattern := range []string{
		`earshot_porch/smoke_alarm/config {`, `earshot_hall/doorbell/config {`, `sensor/earshot_hall/level/config {`,
		`switch/earshot_porch/listening/config {`, `earshot_porch/cat/config \(null\)`, `porch/cat/state \(null\)`,
	} {
		subscriber.waitForOutput(pattern)
	}
	porch.playSound(testkit.Beeps(16000, 12, 3200, 3, 0.5, 4), 32)
	hall.playSound(doorbell, 14)
	subscriber.waitForOutput(`porch/smoke_alarm/state ON.*porch/smoke_alarm/state OFF`)
	subscriber.waitForOutput(`hall/level -\d+.*hall/events {"state":"start"[^\n]*doorbell[^\n]*"clip":"/.*` +
		`hall/doorbell/state OFF`)
	listener.waitForOutput(`"state":"end"[^\n]*"doorbell"`)
	for _, n := range parseNotifications(listener.output()) {
		if filepath.Base(filepath.Dir(n.Clip)) != n.Label || must(os.Stat(n.Clip)).Size() < 4*16000*5 {
			t.Errorf("%+v has no clip of 5 s or more", n)
		}
	}
	for _, path := range must(filepath.Glob("/proc/*/cmdline")) {
		arguments, _ := os.ReadFile(path) // the process may have ended
		if strings.Contains(string(arguments), hall.Listener.Addr().String()) {
			t.Errorf("a camera's URL is among the arguments %q", arguments)
		}
	}

	hall.sound <- nil // the camera restarts, muted
	hall.sound <- testkit.Silence(16000, 12)
	subscriber.waitForOutput(`hall/availability online.*hall/availability offline.*` +
		`hall/availability online.*hall/problem ON`)

	b.publishRetained(t, "earshot/hall/listening/set", "OFF")
	subscriber.waitForOutput(`hall/listening OFF`)
	_, _ = b.terminate(os.Kill), subscriber.terminate(os.Kill)
	b.start(t)
	subscriber = b.subscribe(t)
	subscriber.waitForOutput(`hall/listening/set OFF`)
	if err := listener.terminate(os.Interrupt); err != nil {
		t.Errorf("exit after SIGINT: %v", err)
	}

	must(os.Stat(filepath.Join(filepath.Dir(config), "clips", ".paused-hall")))

	// The pause outlasts both restarts. The zeros show when the doorbell has been read.
	subscriber, listener = b.subscribe(t), startListener()
	subscriber.waitForOutput(`hall/problem OFF`)
	hall.playSound(doorbell, 4)
	hall.sound <- testkit.Silence(16000, 12)
	listener.waitForOutput(`hall: .*only zeros`)
	b.publishRetained(t, "earshot/hall/listening/set", "ON")
	subscriber.waitForOutput(`hall/listening ON`)
	hall.playSound(doorbell, 14)
	listener.waitForOutput(`"state":"end"`)
	if n := parseNotifications(listener.output()); len(n) != 2 || n[0].Start < 20 {
		t.Errorf("the notifications are %+v, expected only those after the pause", n)
	}
	if output := listener.output() + subscriber.output(); regexp.MustCompile("swordfish|hunter2").MatchString(output) {
		t.Error(output)
	}
}

func TestListenersOfOneNameBackOff(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), newCamera(t)
	start := func(query string, args ...string) *process {
		return startListen(t, append(args, c.url("hunter2")+query, "--mqtt",
			"mqtt://ha:swordfish@127.0.0.1:"+b.port)...)
	}
	start("&channel=1")
	start("&channel=2")
	first, _ := start("", "--name", "twin"), start("", "--name", "twin")
	first.waitForOutput(`another listener may have the name "twin"`)
	names := regexp.MustCompile(`connected from \S+ as (earshot_\S+)`).FindAllStringSubmatch(b.output(), -1)
	distinct := map[string]bool{}
	for _, name := range names {
		distinct[name[1]] = true
	}
	if len(distinct) != 3 || len(names) > 9 {
		t.Errorf("there were %d connections, of the clients %v; expected a few, of 3", len(names), distinct)
	}
}

func TestListenTakesUpTheModelThatReviewChooses(t *testing.T) {
	t.Parallel()
	c, clips := newCamera(t), t.TempDir()
	p := startListen(t, c.url("hunter2"), "--stall", "10m", "--clips", clips, "--clip-budget", "1", "--format", "json")
	c.playSound(testkit.Chirps(16000, 2, 1200), 4)
	p.waitForOutput(`"end","id":1`)
	model := must(earshot.Load(storedDetector))
	w := must(review.Open(t.Context(), review.Options{
		Directory: clips,
		Models:    review.Models{Classifier: model, Detector: model},
	}))
	defer w.Close()
	must(w.DrawMark(t.Context(), review.Span{
		RecordingID: must(w.ListRecordings("", 1)).Items[0].ID, Start: 3, End: 5,
		Label: "wren",
	}))
	must(0, w.StartRetraining())
	p.waitUntil("a new model", func() bool { return must(w.ListVersions()).Total > 0 })
	must(0, w.ActivateVersion(t.Context(), 1))
	p.waitForOutput(`now using the model`)
	for range 5 {
		c.playSound(testkit.Chirps(16000, 2, 1200), 4)
	}
	p.waitForOutput(fmt.Sprintf(`(?:"end","id":\d+[^\n]*"wren".*){%d}`, 5))
	reviewed := parseNotifications(p.output())[0].Clip
	if paths := must(filepath.Glob(filepath.Join(clips, "*", "*.wav"))); len(paths) > 4 ||
		!slices.Contains(paths, reviewed) {
		t.Errorf("the clips are %q, expected the reviewed one and 1 MiB of others", paths)
	}
}
