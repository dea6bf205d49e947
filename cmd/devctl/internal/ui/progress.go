package ui

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/charmbracelet/x/ansi"
)

const (
	progressInterval = 200 * time.Millisecond // quick work ends before the first drawing
	eraseLine        = "\r" + ansi.EraseLineRight
)

// Progress keeps one line on a terminal that says what is being done and for how long. Elsewhere it prints nothing.
// Its methods are safe across goroutines.
type Progress struct {
	doing   atomic.Pointer[string]
	stop    func()
	drawing sync.WaitGroup
}

// StartProgress begins a line on w, which is normally standard error. The caller calls Stop before printing more.
func StartProgress(w io.Writer, doing string) *Progress {
	stopped := make(chan struct{})
	p := &Progress{stop: sync.OnceFunc(func() { close(stopped) })}
	p.Set(doing)
	if file, ok := w.(*os.File); ok && IsTerminal(file) {
		p.drawing.Go(func() { p.draw(file, stopped) })
	}
	return p
}

// Set replaces the text. It does not block.
func (p *Progress) Set(doing string) { p.doing.Store(&doing) }

// Stop erases the line. It is safe to repeat.
func (p *Progress) Stop() {
	p.stop()
	p.drawing.Wait()
}

func (p *Progress) draw(terminal *os.File, stopped <-chan struct{}) {
	start, ticker := time.Now(), time.NewTicker(progressInterval)
	defer ticker.Stop()
	for erase := ""; ; erase = eraseLine {
		select {
		case <-stopped:
			fmt.Fprint(terminal, erase)
			return
		case <-ticker.C:
		}
		line := fmt.Sprintf("%.0fs %s", time.Since(start).Seconds(), Clean(*p.doing.Load()))
		// A line that wraps could not be erased.
		fmt.Fprint(terminal, eraseLine, ansi.Truncate(line, Columns(terminal)-1, ""))
	}
}
