//go:build cluster

package main

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"go.temporal.io/sdk/client"

	"github.com/earshot-audio/earshot/internal/testkit"
)

const (
	loopback             = "127.0.0.1"
	bucket               = "archive"
	accessKey, secretKey = "tester", "not-a-secret"
)

// servers are a Temporal server and an S3 server, which listen on loopback only.
type servers struct {
	temporal client.Client
	s3       *minio.Client
}

// startServers also sets the environment variables that direct child processes to them.
func startServers(t testing.TB) servers {
	temporal, weed := testkit.Program(t, "temporal"), testkit.Program(t, "weed")
	home, ports := t.TempDir(), findFreePorts(t, 9)
	address, endpoint := loopback+":"+ports[0], loopback+":"+ports[1]
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "TEMPORAL_") {
			t.Setenv(name, "") // restores it afterwards
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"HOME": home, "XDG_CONFIG_HOME": home, "TMPDIR": home,
		"TEMPORAL_ADDRESS": address, "TEMPORAL_VERSION_CHECK_DISABLED": "1",
		"AWS_ENDPOINT_URL": "http://" + endpoint, "AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey,
	} {
		t.Setenv(name, value)
	}
	startProcess(t, temporal, "server", "start-dev", "--headless", "--ip", loopback, "--port", ports[0],
		"--log-level", "error", "--dynamic-config-value", "frontend.enableServerVersionCheck=false")
	startProcess(t, weed, "server", "-dir="+home, "-ip="+loopback, "-ip.bind="+loopback,
		"-s3", "-s3.port="+ports[1], "-s3.port.grpc="+ports[2], "-s3.port.iceberg=0", "-s3.localSocket="+home+"/s3",
		"-master.port="+ports[3], "-master.port.grpc="+ports[4], "-master.volumeSizeLimitMB=256",
		"-master.telemetry=false", "-master.peers=none",
		"-volume.port="+ports[5], "-volume.port.grpc="+ports[6], "-volume.max=32", "-volume.minFreeSpace=100MiB",
		"-filer.port="+ports[7], "-filer.port.grpc="+ports[8], "-filer.localSocket="+home+"/filer")

	var s servers
	waitUntil(t, "Temporal", func() (err error) {
		options := client.Options{HostPort: address, Logger: slog.New(slog.DiscardHandler)}
		if s.temporal, err = client.DialContext(t.Context(), options); err == nil {
			t.Cleanup(s.temporal.Close)
			_, err = s.temporal.DescribeTaskQueue(t.Context(), "any", 0)
		}
		return err
	})
	var err error
	s.s3, err = minio.New(endpoint, &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, "")})
	requireNoError(t, err)
	waitUntil(t, "S3", func() error { return s.s3.MakeBucket(t.Context(), bucket, minio.MakeBucketOptions{}) })
	return s
}

func findFreePorts(t testing.TB, count int) (ports []string) {
	for range count {
		listener, err := net.Listen("tcp", loopback+":0")
		requireNoError(t, err)
		defer listener.Close()
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// waitUntil polls try until it returns nil.
func waitUntil(t testing.TB, description string, try func() error) {
	t.Helper()
	const timeout, pollInterval = 3 * time.Minute, 20 * time.Millisecond
	for deadline := time.Now().Add(timeout); ; time.Sleep(pollInterval) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", description, err)
		}
	}
}

// A process runs in the background until its test ends.
type process struct {
	*exec.Cmd
	mu  sync.Mutex
	log bytes.Buffer
}

func startProcess(t testing.TB, program string, args ...string) *process {
	p := &process{Cmd: exec.Command(program, args...)}
	p.Stdout, p.Stderr = p, p
	requireNoError(t, p.Start())
	t.Cleanup(func() {
		_ = p.Process.Kill()
		_ = p.Wait()
		if t.Failed() {
			log := p.output()
			t.Logf("%s %s ended with:\n%s", program, args[0], log[max(0, len(log)-2000):])
		}
	})
	return p
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(text)
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

func (p *process) waitForOutput(t testing.TB, text string) {
	t.Helper()
	waitUntil(t, text, func() error {
		if !strings.Contains(p.output(), text) {
			return fmt.Errorf("not in the output of %s", p.Args)
		}
		return nil
	})
}

// runProgram runs a program that must exit with exitCode.
func runProgram(t testing.TB, exitCode int, program string, args ...string) (stdout, stderr string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var out, errOut strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != exitCode {
		t.Fatalf("%s %q: %v, expected exit status %d\n%s", program, args, err, exitCode, &errOut)
	}
	return out.String(), errOut.String()
}
