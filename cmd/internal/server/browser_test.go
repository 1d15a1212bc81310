package server

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/earshot-audio/earshot/internal/testkit"
)

// A tab is the page in Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testkit.Program(t, "chromium")),
		chromedp.WindowSize(1280, 900), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.WSURLReadTimeout(2*time.Minute))
	for _, flag := range []string{
		"disable-gpu", "disable-quic", "disable-background-networking", "disable-component-update", "disable-sync",
		"use-fake-device-for-media-stream", "use-fake-ui-for-media-stream",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	messages := chromedp.Console(ctx)
	var consoleReader sync.WaitGroup
	t.Cleanup(consoleReader.Wait)
	t.Cleanup(cancel) // runs first
	consoleReader.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Source == "security" { // such as a blocked external resource
				t.Errorf("console error: %v", m)
			}
		}
	})
	b := tab{t, ctx}
	b.runActions(chromedp.Navigate(url))
	return b
}

func (b tab) runActions(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

func (b tab) click(selector string) {
	b.t.Helper()
	b.waitForText(selector+":not(:disabled)", "")
	b.runActions(chromedp.MouseClickXY(b.getPoint(selector, 0.5, 0.5)))
}

// waitForText waits until a visible element that matches selector contains text.
func (b tab) waitForText(selector, text string) {
	b.t.Helper()
	const script = "[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && e.textContent.includes(%q))"
	b.waitUntil(fmt.Sprintf(script, selector, text))
}

// waitUntil waits until a JavaScript expression is truthy.
func (b tab) waitUntil(condition string) {
	b.t.Helper()
	wait := chromedp.Poll[bool]("Boolean("+condition+")",
		chromedp.WithPollingInterval(50*time.Millisecond), chromedp.WithPollingTimeout(60*time.Second))
	if _, err := chromedp.Run(b.ctx, wait); err != nil {
		page, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.t.Fatalf("%s stayed false (%v). The page's text is:\n%s", condition, err, page)
	}
}

func (b tab) evaluate(statements string) {
	must(chromedp.Run(b.ctx, chromedp.Evaluate[bool](statements+"; true")))
}

// getPoint returns the position at some fractions of an element's width and height.
func (b tab) getPoint(selector string, across, down float64) (x, y float64) {
	// One script finds and measures it, since the page may replace it between two commands.
	const script = `((e) => (e.scrollIntoView({block: "nearest"}),
		e.getBoundingClientRect().toJSON()))(document.querySelector(%q))`
	bounds := must(chromedp.Run(b.ctx, chromedp.Evaluate[map[string]float64](fmt.Sprintf(script, selector))))
	return bounds["x"] + across*bounds["width"], bounds["y"] + down*bounds["height"]
}

func (b tab) pressKeys(keys string) {
	b.t.Helper()
	b.runActions(chromedp.KeyEvent(keys))
}

func (b tab) enterLabel(label string) {
	b.t.Helper()
	b.waitForText("dialog", "What is this sound?")
	b.pressKeys(label + kb.Enter)
}

func (b tab) uploadFile(name string, content []byte) {
	b.t.Helper()
	path := testkit.WriteFile(b.t, filepath.Join(b.t.TempDir(), name), content)
	b.runActions(chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{path}))
}

func TestPageInChromiumLong(t *testing.T) {
	testkit.Long(t)
	const markup = "<img src=x onerror=alert(1)>"
	d := writeMislabelledDataset(t)
	s := startReviewServer(t, d, Options{Token: "sésame", Index: buildIndex(t, getDirectory(d))})
	b := openTab(t, s.url)
	b.waitForText("#sign-in", "token")
	b.runActions(chromedp.SetValue(chromedp.CSS("#token"), "wrong"))
	b.click("#sign-in button")
	b.waitForText("#toast", "not the token")
	b.runActions(chromedp.SetValue(chromedp.CSS("#token"), s.Token))
	b.click("#sign-in button")
	b.waitForText("#classes", "rattle")
	if must(chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.querySelector("#toast").checkVisibility()`))) {
		t.Error("the error is still shown after signing in")
	}
	b = openTab(t, s.url+"/?token="+s.Token)

	b.waitForText("#classes", "rattle")
	b.uploadFile(markup+".wav", nil)
	b.waitForText("#try-notices", markup+".wav: no audio")
	b.click("#record")
	b.waitForText("#record", "Stop")
	time.Sleep(time.Second)
	b.click("#record")
	b.waitForText("#try-viewer", "microphone.wav")
	b.uploadFile("garden.wav", synthesizeWAV("wren", variantCount+1))
	b.waitForText("#try-viewer", "garden.wav")
	b.waitForText(".candidate:first-child", "hum")
	b.click("#try-viewer .stage[aria-busy=false]")
	b.waitForText("#try-viewer .playhead", "")

	b.click("a[href='#review']")
	b.click("#review-empty button")
	b.waitForText("#unscanned", "12 of 12")
	b.runActions(chromedp.SetValue(chromedp.CSS("#order"), "time"))
	b.waitForText("#queue .item:first-child[aria-current=true]", "hum-0.wav")
	b.pressKeys("r")
	b.waitForText("#queue .item:first-child", "rejected")
	b.pressKeys("u" + strings.Repeat("a", variantCount)) // with no pause between them
	for variant := range variantCount {
		b.waitForText("#queue [aria-current=true]", fmt.Sprintf("wren-%d.wav", variant))
		b.pressKeys("l")
		b.enterLabel("wren")
	}
	b.waitForText("#question", "rattle?")
	b.waitForText("#review-viewer .stage[aria-busy=false] .current", "rattle")
	left, middle := b.getPoint("#review-viewer .stage", 0.25, 0.5)
	right, _ := b.getPoint("#review-viewer .stage", 0.5, 0.5)
	b.runActions(chromedp.DragAndDropXY(left, middle, right, middle))
	b.enterLabel(markup)
	b.waitForText("#review-viewer .accepted", markup)
	b.waitForText("#question-note", "0:00.5 to 0:01.0")
	b.pressKeys("m")
	b.waitForText("#question", markup+"?")
	b.pressKeys("u")
	b.waitForText("#question-note", "drawn by you")
	b.waitUntil(`!document.querySelector("#queue").textContent.includes("alike")`)
	b.pressKeys("u")
	b.waitForText("#toast", "Undone: "+markup)

	b.click("a[href='#retrain']")
	b.waitForText("#training-set", "Accepted8Rejected0")
	b.click("#retrain")
	b.waitForText("#versions", "too little to tell")
	b.click("#versions .card:first-child button")
	b.waitForText("#model", "Model 1")
	b.click("a[href='#try']")
	b.waitForText("#prediction", "wren")
}
