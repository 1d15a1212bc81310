package cli

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/testkit"
	"github.com/earshot-audio/earshot/listen"
)

func parseNotifications(output string) (notifications []listen.Notification) {
	for line := range strings.Lines(output) {
		if n := (listen.Notification{}); json.Unmarshal([]byte(line), &n) == nil {
			notifications = append(notifications, n)
		}
	}
	return notifications
}

// A camera serves an endless WAV over HTTP, with basic authentication.
type camera struct {
	*httptest.Server
	sound chan []float32 // nil closes the connection
}

func newCamera(t *testing.T) *camera {
	testkit.Slow(t)
	testkit.Program(t, "ffmpeg")
	c := &camera{sound: make(chan []float32, 8)}
	c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.Header().Set("WWW-Authenticate", `Basic realm="camera"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		header := testkit.WAV(16000, nil)
		copy(header[len(header)-4:], "\xff\xff\xff\xff") // an unknown data size
		_, _ = w.Write(header)
		for {
			w.(http.Flusher).Flush()
			select {
			case <-r.Context().Done():
				return
			case sound := <-c.sound:
				if sound == nil {
					return
				}
				_, _ = w.Write(testkit.WAV(16000, sound)[len(header):])
			}
		}
	}))
	t.Cleanup(c.Close)
	t.Cleanup(c.CloseClientConnections) // runs first, since Close waits for the handlers
	return c
}

func (c *camera) url(password string) string {
	return "http://admin:" + password + "@" + c.Listener.Addr().String() + "/live?token=sesame"
}

// playSound sends a 2 s sound over low noise, which starts 3 s earlier and ends tailSeconds later.
func (c *camera) playSound(sound []float32, tailSeconds float64) {
	noise := testkit.Gain(testkit.Noise(16000, 5+tailSeconds, 1), 0.03)
	c.sound <- testkit.Mix(noise, append(testkit.Silence(16000, 3), sound...))
}

func startListen(t *testing.T, args ...string) *process {
	return startProcess(t, "earshot", append([]string{"listen", "-m", storedDetector, "--hold-time", "0"}, args...)...)
}

func TestListenReconnectsToStream(t *testing.T) {
	t.Parallel()
	c, chirps := newCamera(t), testkit.Chirps(16000, 2, 1200)
	c.playSound(chirps, 0)
	c.sound <- nil // in the middle of the event
	c.playSound(chirps, 4)
	p := startListen(t, c.url("hunter2"), "--stall", "4s", "--format", "json")
	p.waitForOutput(`"end","id":1.*the stream ended.*audio is back after a gap.*"end","id":2.*no audio for 4s`)
	c.playSound(chirps, 4)
	p.waitForOutput(`no audio for 4s.*audio is back after a gap.*"end","id":3`)
	if err := p.terminate(os.Interrupt); err != nil {
		t.Errorf("exit after SIGINT: %v", err)
	}
	notifications, previousEnd := parseNotifications(p.output()), 0.0
	for pair := range slices.Chunk(notifications, 2) {
		start, end := pair[0], pair[len(pair)-1]
		isPair := start.State == listen.Start && end.State == listen.End && start.ID == end.ID && start.Time == end.Time
		isOnTime := end.Start >= previousEnd+2.5 && time.Since(end.Time.Time).Abs() <= 5*time.Minute
		duration := end.End - end.Start
		if !isPair || !isOnTime || end.Label != "chirps" || duration < 1.6 || duration > 2.4 {
			t.Errorf("the event after %g s is %+v, expected 2 s of chirps", previousEnd, pair)
		}
		previousEnd = end.End
	}
	if len(notifications) != 6 || regexp.MustCompile("hunter2|sesame").MatchString(p.output()) {
		t.Errorf("expected three events and no secrets; output:\n%s", p.output())
	}
}

func TestListenRedactsRejectedPassword(t *testing.T) {
	t.Parallel()
	url := newCamera(t).url("hunter3")
	config := fmt.Appendf(nil, "model = %q\n[[source]]\nurl = %q", files.Absolute(storedDetector), url)
	configPath := testkit.WriteFile(t, filepath.Join(t.TempDir(), "home.toml"), config)
	for _, p := range []*process{startListen(t, url), startProcess(t, "earshot", "listen", "--config", configPath)} {
		p.waitForOutput(`401 Unauthorized.*trying again`)
		if regexp.MustCompile("hunter3|sesame").MatchString(p.output()) {
			t.Error(p.output())
		}
	}
}

// An rtpTrack is a session description, and the payload of its last track.
type rtpTrack struct {
	description    string
	payloadType    byte
	payload        []byte
	bytesPerPacket int
}

// newPCMTrack returns 16-bit samples in packets of 20 ms, beside an empty video track.
func newPCMTrack(samples []byte) rtpTrack {
	for sample := range slices.Chunk(samples, 2) {
		slices.Reverse(sample)
	}
	return rtpTrack{"m=video 0 RTP/AVP 26\r\na=control:video\r\n" +
		"m=audio 0 RTP/AVP 97\r\na=rtpmap:97 L16/16000/1\r\na=control:audio\r\n", 97, samples, 640}
}

// serveRTSP streams a track to each client, as interleaved RTP (RFC 2326, section 10.12).
func serveRTSP(server net.Listener, track rtpTrack) {
	connection, err := server.Accept()
	if err != nil {
		return
	}
	go serveRTSP(server, track)
	defer connection.Close()
	for requests := textproto.NewReader(bufio.NewReader(connection)); ; {
		request, _ := requests.ReadLine()
		header, err := requests.ReadMIMEHeader()
		if err != nil {
			return
		}
		var body string
		if strings.HasPrefix(request, "DESCRIBE") {
			body = "v=0\r\ns=camera\r\n" + track.description
		}
		fmt.Fprintf(connection, "RTSP/1.0 200 OK\r\nCSeq: %s\r\nSession: 1\r\nTransport: RTP/AVP/TCP;unicast;"+
			"interleaved=0-1\r\nContent-Length: %d\r\n\r\n%s", header.Get("CSeq"), len(body), body)
		size := track.bytesPerPacket
		for i := 0; strings.HasPrefix(request, "PLAY") && i < len(track.payload)/size; i++ {
			packet := binary.BigEndian.AppendUint16([]byte{'$', 0}, uint16(12+size))
			packet = binary.BigEndian.AppendUint16(append(packet, 0x80, track.payloadType), uint16(i))
			packet = append(binary.BigEndian.AppendUint32(packet, uint32(i*size/2)), "SSRC"...)
			_, _ = connection.Write(append(packet, track.payload[i*size:][:size]...))
		}
	}
}

func TestListenToRTSP(t *testing.T) {
	testkit.Slow(t)
	encode := exec.Command(testkit.Program(t, "ffmpeg"), "-i", "-", "-c:a", "mp2", "-f", "mpegts", "-")
	t.Parallel()
	sound := testkit.WAV(16000, slices.Concat(testkit.Silence(16000, 3), testkit.Chirps(16000, 2, 1200),
		testkit.Silence(16000, 12)))
	encode.Stdin = bytes.NewReader(sound)
	transportStream := rtpTrack{"m=video 0 RTP/AVP 33\r\na=control:ts\r\n", 33, must(encode.Output()), 7 * 188}
	for _, track := range []rtpTrack{transportStream, newPCMTrack(sound[len(testkit.WAV(16000, nil)):])} {
		server := must(net.Listen("tcp", "127.0.0.1:0"))
		t.Cleanup(func() { _ = server.Close() })
		go serveRTSP(server, track)
		for _, user := range []string{"", "admin@"} { // whose password then stays out of ffmpeg's arguments
			p := startProcess(t, "env", sourcePasswordVariable+"=it's/secret", "earshot", "listen", "-m",
				storedDetector,
				"--hold-time", "0", "rtsp://"+user+server.Addr().String()+"/stream", "--format", "json")
			p.waitForOutput(`"end","id":1,"file":"rtsp://[\d.:]+","start":[23][.\d]*,"end":[45][.\d]*,"label":"chirps"`)
		}
	}
}

// ALSA's multi plugin has exactly the channels that are bound.
func TestListenOpensAMonoMicrophone(t *testing.T) {
	testkit.Slow(t)
	if runtime.GOOS != "linux" || !bytes.Contains(must(exec.Command(testkit.Program(t, "ffmpeg"),
		"-devices").Output()), []byte("alsa")) {
		t.Skip("ffmpeg has no ALSA")
	}
	home := t.TempDir()
	const config = `pcm.one { type multi slaves.a { pcm { type null } channels 1 } bindings.0 { slave a channel 0 } }
		pcm.mono { type file slave.pcm one file "/dev/null" infile "/dev/urandom" }`
	testkit.WriteFile(t, filepath.Join(home, ".asoundrc"), []byte(config))
	p := startProcess(t, "env", "HOME="+home, "earshot", "listen", "-m", "none", "--loudness-threshold", "-100",
		"mic:mono")
	p.waitForOutput(`start.*loud`)
}

// A broker is a mosquitto without persistence.
type broker struct {
	*process
	port, config string
}

func newBroker(t *testing.T) *broker {
	testkit.Slow(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	listener.Close()
	passwords := filepath.Join(t.TempDir(), "passwords")
	addUser := exec.Command(testkit.Program(t, "mosquitto_passwd"), "-c", "-b", passwords, "ha", "swordfish")
	if out, err := addUser.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	// Run by root, it would otherwise become a user who cannot read the passwords.
	config := fmt.Sprintf("user root\nlistener %s 127.0.0.1\npassword_file %s\n", port, passwords)
	b := &broker{port: port, config: testkit.WriteFile(t, passwords+".conf", []byte(config))}
	b.start(t)
	return b
}

func (b *broker) start(t *testing.T) {
	b.process = startProcess(t, testkit.Program(t, "mosquitto"), "-c", b.config)
	b.waitForOutput("running")
}

func (b *broker) subscribe(t *testing.T) *process {
	return startProcess(t, testkit.Program(t, "mosquitto_sub"),
		"-h", "127.0.0.1", "-p", b.port, "-u", "ha", "-P", "swordfish", "-v", "-t", "#")
}

func TestListenReconnectsToBroker(t *testing.T) {
	t.Parallel()
	b, c := newBroker(t), newCamera(t)
	subscriber := b.subscribe(t)
	p := startListen(t, c.url("hunter2"), "--stall", "10m", "--format", "json",
		"--mqtt", "mqtt://ha:swordfish@127.0.0.1:"+b.port, "--name", "porch")
	subscriber.waitForOutput(`homeassistant/binary_sensor/earshot_porch/chirps/config ` +
		`{[^\n]*"state_topic":"earshot/porch/chirps/state"`)
	c.playSound(testkit.Chirps(16000, 2, 1200), 4)
	subscriber.waitForOutput(`availability online.*chirps/state ON.*events {"state":"start","id":1.*` +
		`chirps/state OFF.*events {"state":"end","id":1`)

	_ = b.terminate(os.Kill)
	_ = subscriber.terminate(os.Kill)
	p.waitForOutput("the connection is lost")
	c.playSound(testkit.Clicks(16000, 2, 12, 1), 4)
	p.waitForOutput(`"end","id":2`)
	b.start(t)
	subscriber = b.subscribe(t)
	subscriber.waitForOutput(`clicks/attributes {"state":"end","id":2`)
	for _, pattern := range []string{`hum/config {`, `availability online`, `clicks/state OFF`} {
		subscriber.waitForOutput(pattern)
	}
	_ = p.terminate(os.Kill)
	subscriber.waitForOutput(`availability online.*availability offline`)
	output := p.output() + subscriber.output()
	if regexp.MustCompile("swordfish|hunter2|sesame|background").MatchString(output) {
		t.Error(output)
	}
}

func TestListenPublishesNovelty(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	subscriber := b.subscribe(t)
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "stopped.wav"),
		testkit.WAV(16000, testkit.Silence(16000, 12)))
	startListen(t, path, "-m", filepath.Join(filepath.Dir(storedDetector), "v2-normal.earshot"),
		"--mqtt", "mqtt://ha:swordfish@127.0.0.1:"+b.port, "--name", "pump")
	subscriber.waitForOutput(`homeassistant/sensor/earshot_pump/novelty/config ` +
		`{[^\n]*"state_topic":"earshot/pump/novelty"`)
	subscriber.waitForOutput(`abnormal/attributes [^\n]*"description":"level -\d+ dB"`)
}

func TestListenReportsBrokerAuthenticationFailure(t *testing.T) {
	t.Parallel()
	p := startListen(t, "--mqtt", "ha:marlin@127.0.0.1:"+newBroker(t).port, newCamera(t).url("hunter2"))
	p.waitForOutput("check the user name and password")
	if strings.Contains(p.output(), "marlin") {
		t.Error(p.output())
	}
}
