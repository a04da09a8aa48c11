//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/internal/testenv"
)

// A browser is one tab of headless Chromium. An exception, or a breach of the page's policy, fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, program string) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.StartTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*"),
		// In a user namespace, the real home may be another user's.
		chromedp.Env("HOME="+testenv.ShortDir(t)))
	ctx, end := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var listener sync.WaitGroup
	t.Cleanup(func() { closeTab(); end(); listener.Wait() })

	b := browser{t, ctx}
	b.resize(1280, 800)
	messages := chromedp.Console(ctx)
	listener.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Type == "error" && message.Source != "network" {
				t.Errorf("the page's console says: %s", message)
			}
		}
	})
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// press puts each character on its key-down event, so that a shortcut can keep it from being typed, as with a real keyboard.
func (b browser) press(keys string) {
	b.do(chromedp.KeyEvent(keys, func(event *input.DispatchKeyEventParams) {
		if len(event.Key) == 1 {
			event.Text, event.UnmodifiedText = "", ""
			if event.Type == "keyDown" {
				event.Text = event.Key
			}
		}
	}))
}

func (b browser) resize(width, height int64) { b.do(chromedp.EmulateViewport(width, height)) }

func (b browser) prefer(scheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must.NoError(b.t, err)
}

func evaluate[T any](b browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	must.NoError(b.t, err)
	return value
}

// text is what the elements that match show, an element to a line.
func (b browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].map((e) => e.innerText).join('\n')`, selector))
}

// sees waits for the elements that match to show all of the phrases.
func (b browser) sees(selector string, phrases ...string) {
	b.t.Helper()
	for _, phrase := range phrases {
		b.await(fmt.Sprintf("%s to show %q", selector, phrase), func() bool { return strings.Contains(b.text(selector), phrase) })
	}
}

// until waits for a JavaScript expression to be true.
func (b browser) until(expression string) {
	b.t.Helper()
	b.await(expression, func() bool { return evaluate[bool](b, "Boolean("+expression+")") })
}

func (b browser) await(what string, condition func() bool) {
	b.t.Helper()
	err := cluster.Await(b.ctx, what, func() error {
		if !condition() {
			return errors.New("it did not happen")
		}
		return nil
	})
	if err != nil {
		b.t.Fatalf("%v. The page shows: %q", err, strings.Fields(b.text("body")))
	}
}

// follow clicks the first link with that text.
func (b browser) follow(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`[...document.links].some((a) => a.innerText.startsWith(%q) && (a.click(), true))`, text))
}

// screenshot saves a picture of the page if PANNIER_TEST_SCREENSHOTS names a folder.
func (b browser) screenshot(name string) {
	if dir := os.Getenv("PANNIER_TEST_SCREENSHOTS"); dir != "" {
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must.NoError(b.t, err)
		must.NoError(b.t, os.WriteFile(filepath.Join(dir, name+".png"), png, 0o600))
	}
}
