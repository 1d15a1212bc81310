// Command serve compares the API's throughput with the command line's, and measures
// the server's memory under overload.
//
//	go build ./cmd/earshot && go run ./bench/serve -earshot ./earshot CLIPS
package main

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/earshot-audio/earshot/audio"
)

var (
	executable      = flag.String("earshot", "earshot", "the executable to measure")
	model           = flag.String("m", "builtin", "the model")
	normalClients   = flag.Int("clients", 32, "concurrent requests")
	overloadClients = flag.Int("overload", 1000, "concurrent requests under overload")
)

func main() {
	flag.Parse()
	if err := runBenchmark(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func runBenchmark(paths []string) error {
	var clips [][]byte
	for path, err := range audio.Find(paths...) {
		clip, readErr := os.ReadFile(path)
		if err := errors.Join(err, readErr); err != nil {
			return err
		}
		clips = append(clips, clip)
	}
	if len(clips) == 0 {
		return fmt.Errorf("no audio in %q, expected a directory of clips", paths)
	}
	classify := exec.Command(*executable, append([]string{"classify", "-m", *model, "--format", "json"}, paths...)...)
	start := time.Now()
	if err := classify.Run(); err != nil {
		return err
	}
	clipCount := float64(len(clips))
	cliRate := clipCount / time.Since(start).Seconds()
	fmt.Printf("command line: %.0f clips/s, %.2f ms of CPU a clip\n", cliRate, cpuMilliseconds(classify)/clipCount)
	if err := measureServer(clips, *normalClients, cliRate); err != nil {
		return err
	}
	return measureServer(clips, *overloadClients, cliRate)
}

func cpuMilliseconds(exited *exec.Cmd) float64 {
	return 1000 * (exited.ProcessState.UserTime() + exited.ProcessState.SystemTime()).Seconds()
}

// measureServer starts a server, posts the clips to it and prints the results. cliRate is in clips per second.
func measureServer(clips [][]byte, clientCount int, cliRate float64) error {
	server := exec.Command(*executable, "serve", "-m", *model, "--addr", "127.0.0.1:0")
	stderr, err := server.StderrPipe()
	if err := errors.Join(err, server.Start()); err != nil {
		return err
	}
	stopServer := sync.OnceFunc(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	defer stopServer()
	firstLine, _ := bufio.NewReader(stderr).ReadString('\n')
	url := regexp.MustCompile(`http://\S+`).FindString(firstLine)
	if url == "" {
		return fmt.Errorf("the server printed %q, expected its URL", firstLine)
	}
	start := time.Now()
	statusCounts, err := postClips(url+"/v1/classify", clips, clientCount)
	if err != nil {
		return err
	}
	successCount := float64(statusCounts[http.StatusOK])
	rate, peakMiB := successCount/time.Since(start).Seconds(), readPeakMiB(server.Process.Pid)
	stopServer() // its CPU time is known only after it exits
	fmt.Printf("API, %d clients: %.0f clips/s (%.0f%% of that), ", clientCount, rate, 100*rate/cliRate)
	fmt.Printf("%.2f ms of the server's CPU a clip, ", cpuMilliseconds(server)/successCount)
	fmt.Printf("peak %s MiB, statuses %v\n", peakMiB, statusCounts)
	return nil
}

// postClips posts each clip once. A request without a response is an error.
func postClips(url string, clips [][]byte, clientCount int) (statusCounts map[int]int, err error) {
	client := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clientCount}}
	statusCounts = map[int]int{}
	var mu sync.Mutex
	var requests errgroup.Group
	requests.SetLimit(clientCount)
	for _, clip := range clips {
		requests.Go(func() error {
			response, err := client.Post(url, "application/octet-stream", bytes.NewReader(clip))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			_, err = io.Copy(io.Discard, response.Body)
			mu.Lock()
			defer mu.Unlock()
			statusCounts[response.StatusCode]++
			return err
		})
	}
	return statusCounts, requests.Wait()
}

// readPeakMiB returns a process's peak resident memory, or "?" on systems other than Linux.
func readPeakMiB(pid int) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, value, _ := bytes.Cut(status, []byte("VmHWM:"))
	var kiB int
	if _, err := fmt.Sscan(string(value), &kiB); err != nil {
		return "?"
	}
	return fmt.Sprint(kiB >> 10)
}
