package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

// A reply is a contender's answer to a request, which is a line of words. It travels as a line of JSON. A contender
// that fails says why on its standard error, and exits.
type reply map[string]float64

// A contender's first line begins with greeting, and goes on to say what it runs on.
const greeting = "ready "

// maxHangs is how often a contender may time out before it is no longer started again.
const maxHangs = 2

type command struct {
	program    func() (string, error) // may compile it
	args, env  []string
	onTwoRanks bool
}

// A process is a contender's child process. It is not safe across goroutines.
type process struct {
	command
	dir     string
	timeout time.Duration

	device string // from the greeting
	broken error  // why it cannot be started
	hangs  int

	child  *exec.Cmd
	input  io.WriteCloser
	output *bufio.Scanner
	stderr bytes.Buffer
}

func (p *process) running() bool { return p.child != nil }

// start does nothing if the process is running, or has ever failed to start.
func (p *process) start() {
	if !p.running() && p.broken == nil {
		p.broken = p.launch()
	}
}

func (p *process) launch() error {
	path, err := p.program()
	if err != nil {
		return err
	}
	child := exec.Command(path, p.args...)
	if p.onTwoRanks {
		child = exec.Command("sh", append([]string{"-c", twoRanks, "sh"}, child.Args...)...)
	}
	p.stderr.Reset()
	child.Dir, child.Env, child.Stderr = p.dir, append(os.Environ(), p.env...), &p.stderr
	if p.input, err = child.StdinPipe(); err != nil {
		return err
	}
	output, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	if err = child.Start(); err != nil {
		return err
	}
	p.child, p.output = child, bufio.NewScanner(output)
	line, err := p.await(greeting)
	p.device = strings.TrimPrefix(line, greeting)
	return err
}

func (p *process) ask(request string) (r reply, err error) {
	if !p.running() {
		return nil, cmp.Or(p.broken, errors.New("the process has ended"))
	}
	fmt.Fprintln(p.input, request) // if this fails the process has ended, and await says why
	line, err := p.await("{")
	if err == nil {
		err = json.Unmarshal([]byte(line), &r)
	}
	if err != nil {
		return nil, fmt.Errorf("%.40s: %w", request, err)
	}
	return r, nil
}

// await reads up to a line with the prefix, passing over whatever a driver prints.
func (p *process) await(prefix string) (string, error) {
	watchdog := p.killLater()
	defer watchdog.Stop()
	for p.output.Scan() {
		if line := p.output.Text(); strings.HasPrefix(line, prefix) {
			return line, nil
		}
	}
	status := p.child.Wait()
	p.child = nil
	if watchdog.Stop() {
		return "", errors.New(cmp.Or(excerpt(p.stderr.String()), fmt.Sprint("the process ended: ", status)))
	}
	err := fmt.Errorf("no answer in %v", p.timeout)
	if p.hangs++; p.hangs >= maxHangs {
		p.broken = fmt.Errorf("given up, after it gave %w %d times", err, p.hangs)
	}
	return "", err
}

func (p *process) killLater() *time.Timer {
	child := p.child.Process
	return time.AfterFunc(p.timeout, func() { _ = child.Kill() })
}

// stop lets the process finish, as it does at the end of its input.
func (p *process) stop() {
	if p.running() {
		defer p.killLater().Stop()
		_ = p.input.Close()
		_ = p.child.Wait()
		p.child = nil
	}
}

// excerpt is the start of a program's complaints, where their cause is.
func excerpt(text string) string { return fmt.Sprintf("%.1500s", strings.TrimSpace(text)) }
