package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/gpuyard/gpuyard/cmd/devctl/internal/ui"
)

// runTopScreen redraws until a quitting key or the end of ctx, and leaves the terminal as it found it.
func runTopScreen(ctx context.Context, terminal *os.File, interval time.Duration) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keyboard, hint := tea.WithInput(os.Stdin), "q quits"
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		keyboard, hint = tea.WithInput(nil), "Ctrl-C quits"
	}
	program := tea.NewProgram(
		topScreen{title: fmt.Sprintf("devctl top, every %v; %s", interval, hint), palette: ui.PaletteFor(terminal)},
		keyboard, tea.WithOutput(terminal), tea.WithoutSignalHandler(),
	)
	go func() {
		defer program.Quit()
		for sample := range topSamples(ctx, interval) {
			program.Send(sample)
		}
	}()
	if _, err := program.Run(); err != nil {
		return fmt.Errorf("%w; try --once, or pipe the output", err)
	}
	return ctx.Err()
}

// topScreen is everything that decides what is drawn.
type topScreen struct {
	title         string
	palette       ui.Palette
	sample        *topSample // nil until the first
	columns, rows int
}

func (topScreen) Init() tea.Cmd { return nil }

func (s topScreen) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case topSample:
		s.sample = &message
	case tea.WindowSizeMsg:
		if s.columns, s.rows = message.Width, message.Height; s.columns == 0 || s.rows == 0 {
			return s, func() tea.Msg { return tea.WindowSizeMsg{Width: ui.DefaultColumns, Height: ui.DefaultRows} }
		}
	case tea.KeyPressMsg:
		switch message.String() {
		case "q", "Q", "ctrl+c", "ctrl+d", `ctrl+\`:
			return s, tea.Quit
		}
	}
	return s, nil
}

func (s topScreen) View() tea.View {
	return tea.View{Content: strings.Join(s.lines(), "\n"), AltScreen: true}
}

func (s topScreen) lines() []string {
	text := s.title
	if s.sample != nil {
		text = s.sample.Time.Format(time.TimeOnly) + "  " + text
		for _, remark := range s.sample.remarks() {
			for line := range strings.SplitSeq(ansi.Wrap(remark, s.columns, ""), "\n") {
				text += "\n" + s.palette.Warn(line)
			}
		}
		if len(s.sample.Processes) != 0 {
			text += "\n\n" + strings.TrimSuffix(topTable(*s.sample, s.columns).Text(s.palette), "\n")
		}
	}
	lines := strings.Split(text, "\n")
	if room := cmp.Or(s.rows, 1); len(lines) > room {
		more := fmt.Sprintf("and %d more lines; --once prints all", len(lines)-room+1)
		lines = append(lines[:room-1], s.palette.Warn(more))
	}
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, s.columns, "")
	}
	return lines
}
