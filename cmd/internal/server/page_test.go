package server

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/earshot-audio/earshot/cmd/internal/review"
	"github.com/earshot-audio/earshot/internal/testkit"
)

// openReview scans the mislabelled dataset, and lists its 12 marks by time: 4 hums, 4 wrens as hums, and 4 rattles.
func openReview(t *testing.T) (testServer, tab, string) {
	testkit.Slow(t)
	d := writeMislabelledDataset(t)
	s := startReviewServer(t, d, Options{Index: buildIndex(t, getDirectory(d))})
	t.Parallel()
	s.runJob("scan")
	b := openTab(t, s.url+"/#review")
	b.waitForText("#question", "?")
	b.runActions(chromedp.SetValue(chromedp.CSS("#order"), "time"))
	b.waitForText("#queue .item:first-child[aria-current=true]", "hum-0.wav")
	return s, b, getDirectory(d)
}

// stallRequests leaves the page's requests for a route unanswered, until fetch is set to realFetch.
func (b tab) stallRequests(route string) {
	b.evaluate(fmt.Sprintf(`window.realFetch = fetch;
		fetch = (url, o) => url.startsWith("v1/%s") ? new Promise(() => {}) : realFetch(url, o)`, route))
}

func (s testServer) assertMarkCount(query string, expected int) {
	s.t.Helper()
	if marks := s.listMarks(query); len(marks) != expected {
		s.t.Fatalf("the marks with %s are %+v, expected %d", query, marks, expected)
	}
}

func TestPageDecidesNothingByAccidentLong(t *testing.T) {
	testkit.Long(t)
	s, b, _ := openReview(t)
	b.runActions(chromedp.Focus(chromedp.CSS("#only")))
	b.pressKeys("rattle") // R, A and L are shortcuts
	b.waitForText("#question", "rattle?")
	s.assertMarkCount("status=pending", 12)

	x, y := b.getPoint("#accept", 0.5, 0.5)
	b.runActions(chromedp.MouseClickXY(x, y), chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	b.pressKeys(" ") // plays, although Accept was the last button pressed
	b.waitForText("#review-viewer .playhead", "")
	s.assertMarkCount("status=accepted", 1)

	b.runActions(chromedp.Focus(chromedp.CSS("#reject")))
	b.pressKeys(" ")
	b.waitForText("#queue .item:nth-child(2)", "rejected")

	b.click("#relabel")
	b.enterLabel("hu")
	b.waitForText("#queue .item:nth-child(3)", "humaccepted")
	b.click("#relabel")
	b.waitForText("dialog", "What is this sound?")
	b.pressKeys("hu")
	b.click("#suggestions button:last-child")
	b.waitUntil(`document.querySelector("#only [value=hu]")`)
}

func TestPageFollowsOtherTabsAndTheDirectoryLong(t *testing.T) {
	testkit.Long(t)
	s, b, directory := openReview(t)
	marks := s.listMarks("order=time")
	s.decideMark(marks[0], review.Rejected, "")
	b.waitForText("#queue [aria-current=true]", "hum-1.wav")
	b.waitForText("#pending", "11")

	b.stallRequests("status")
	s.decideMark(marks[1], review.Rejected, "")
	b.pressKeys("a") // in a tab that has not heard of that
	b.waitForText("#toast", "decided elsewhere")
	s.assertMarkCount("status=accepted", 0)
	b.evaluate(`fetch = realFetch; dispatchEvent(new Event("focus"))`)

	must(0, os.Rename(filepath.Join(directory, "hum", "hum-2.wav"), filepath.Join(directory, "renamed.wav")))
	must(0, os.Remove(filepath.Join(directory, "hum", "hum-3.wav")))
	for i := range 2 {
		testkit.WriteFile(t, filepath.Join(directory, fmt.Sprint("added", i, ".wav")),
			synthesizeWAV("hum", variantCount+i))
	}
	b.waitForText("#unscanned", "11 of 13")
	b.waitForText("#review-viewer strong", "renamed.wav")
	b.waitUntil(`!document.querySelector("#queue").textContent.includes("hum-3")`)
	b.waitForText("#pending", "9")
}

func TestPageJudgesAGridAndDrawsCalls(t *testing.T) {
	s, b, _ := openReview(t)
	b.pressKeys("g")
	b.waitForText("#grid-decide", "Accept 8, reject 0")
	b.pressKeys("ar") // which must not decide the hidden mark
	for i := range variantCount {
		b.click(fmt.Sprintf(".tile:nth-child(%d) .stage", variantCount+i+1))
	}
	b.click("#grid-decide")
	b.waitForText("#grid-question", "rattle")
	s.assertMarkCount("status=accepted", variantCount)
	if rejected := s.listMarks("status=rejected"); len(rejected) != variantCount ||
		rejected[0].File != "hum/wren-0.wav" {
		t.Errorf("the rejected marks are %+v, expected the wrens", rejected)
	}
	b.pressKeys("u")
	b.waitForText("#toast", "Undone: 8 marks")
	s.assertMarkCount("status=pending", 12)

	// The box reaches from one tick of the frequency axis to the next.
	b.click("#queue .item:first-child")
	b.waitForText("#review-viewer .stage[aria-busy=false] .current", "hum")
	ticks := fetchJSON[spectrogram](s, "GET", "/v1/recordings/1/spectrogram", nil).Ticks
	left, top := b.getPoint("#review-viewer .stage", 0.3, 1-ticks[2].Height)
	right, bottom := b.getPoint("#review-viewer .stage", 0.325, 1-ticks[1].Height)
	b.runActions(chromedp.DragAndDropXY(left, top, right, bottom))
	b.enterLabel("pip")
	b.waitForText("#review-viewer .bounded.current", "pip")
	call := s.listMarks("label=pip")[0]
	if math.Abs(call.End-call.Start-0.05) > 0.005 || math.Abs(call.Low/ticks[1].Hz-1) > 0.03 ||
		math.Abs(call.High/ticks[2].Hz-1) > 0.03 {
		t.Errorf("the call is %+v, expected 0.05 s between %v", call, ticks[1:3])
	}
	const isCentredInEighth = `((s) => Math.abs(parseFloat(s.left) - 40) + Math.abs(parseFloat(s.width) - 20) < 2)(
		document.querySelector("#review-viewer .bounded.current")?.style ?? {})`
	b.pressKeys("+++")
	b.waitUntil(isCentredInEighth)
	b.pressKeys(kb.ArrowDown)
	b.waitForText("#review-viewer .current", "hum")
	b.pressKeys(kb.ArrowUp)
	b.waitUntil(isCentredInEighth)
}

func (b tab) dropFiles(paths ...string) {
	data := &input.DragData{Items: []*input.DragDataItem{}, Files: paths, DragOperationsMask: 1}
	for _, kind := range []input.DispatchDragEventType{"dragEnter", "dragOver", "drop"} {
		must(chromedp.Call(b.ctx, input.DispatchDragEvent,
			input.DispatchDragEventParams{Type: kind, X: 400, Y: 120, Data: data}))
	}
}

func TestPageTriesDroppedFilesLong(t *testing.T) {
	testkit.Long(t)
	s, directory := startServer(t, Options{}), t.TempDir()
	t.Parallel()
	writeFile := func(name string, content []byte) string {
		return testkit.WriteFile(t, filepath.Join(directory, name), content)
	}
	period := slices.Concat(testkit.Tone(rate, 1, 300), testkit.Silence(rate, 1), testkit.Clicks(rate, 1, 9, 1),
		testkit.Silence(rate, 1))
	scene := testkit.Mix(slices.Repeat(period, 60), testkit.Gain(testkit.Noise(rate, 240, 1), 0.05))
	long, short := writeFile("long.wav", testkit.WAV(rate, scene)), writeFile("short.wav", synthesizeWAV("hum", 1))
	b := openTab(t, s.url)
	b.waitForText("#classes", "rattle")

	b.dropFiles(long, short)
	b.waitForText("#try-viewer .stage[aria-busy=false] .box", "")
	b.waitUntil(`(() => {
		const tags = [...document.querySelectorAll(".box button:not([hidden])")].map((e) => e.getBoundingClientRect());
		const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom - 1 &&
			b.top < a.bottom - 1;
		return tags.length > 20 && !tags.some((a) => tags.some((b) => overlap(a, b)));
	})()`)

	b.stallRequests("spectrogram")
	b.click("#try-files button:last-child")
	b.waitForText("#try-viewer strong", "short.wav")
	b.waitUntil(`!document.querySelector("#try-viewer img").checkVisibility()`)
	b.evaluate(`fetch = realFetch`)

	b.dropFiles(long)
	b.click("#try-viewer .stage[aria-busy=false]")
	b.waitForText("#try-viewer .playhead", "")
	b.dropFiles(writeFile("empty.wav", nil))
	b.waitForText("#try-notices", "no audio")
	b.waitUntil(`document.querySelector("#try-viewer .playhead").hidden`)

	b.dropFiles(directory)
	b.waitForText("#try-notices", "is a folder")

	b.click("#record")
	b.waitForText("#record", "Stop")
	b.click("a[href='#review']")
	b.waitUntil(`document.querySelector("#record").textContent === "Record"`)
}
