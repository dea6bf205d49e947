package compile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
	"github.com/gpuyard/gpuyard/internal/clc"
)

// openCL has the driver compile OpenCL C. It also gives the kernels as declared, if we can read them.
func (b *builder) openCL() (*module, []clc.Kernel, error) {
	declared, err := clc.Kernels(b.answered(nil))
	if fault, ok := errors.AsType[*clc.Error](err); ok && fault.PastLimit {
		return nil, nil, err
	}
	src := b.openCLSource()
	m, err := b.cached(src, func(m *module) (err error) {
		if m.DriversMacros, err = b.askDriver(src.Options); err == nil {
			m.loaded, err = b.ctx.Build(b.withKernelTexts(src, m.DriversMacros))
		}
		return err
	})
	if err == nil && len(m.DriversMacros) > 0 {
		declared, _ = clc.Kernels(b.answered(m.DriversMacros)) // the driver tells what we cannot read
	}
	return m, declared, err
}

// openCLSource has all the program's macros in its text, those of -D too, so that they come after gpuyard's own lines.
func (b *builder) openCLSource() backend.Source {
	src := b.source(slices.DeleteFunc(slices.Clone(b.options), definesMacro))
	src.Text = b.input.Standalone()
	if b.given.FastMath {
		src.Options = append(src.Options, "-cl-fast-relaxed-math")
	}
	if b.headers.AtomicAdd {
		src.Text = clc.Prelude + src.Text
	}
	// Some drivers keep a cache of their own that looks at the text but not at its headers.
	if b.headers.Incomplete {
		src.Text = fmt.Sprintf("#define GPUYARD_HEADERS_%s\n%s", rand.Text(), src.Text)
	} else if b.headers.Digest != "" {
		src.Text = fmt.Sprintf("#define GPUYARD_HEADERS_%s\n%s", b.headers.Digest, src.Text)
	}
	return src
}

func definesMacro(option string) bool { return strings.HasPrefix(option, "-D") }

// answered is the source as the driver reads it, which also seeks headers in the working directory.
func (b *builder) answered(answers map[string]int64) clc.Input {
	in := b.input
	in.Answers, in.Include = answers, append(slices.Clip(in.Include), ".")
	return in
}

// withKernelTexts adds what the backend needs for the kernels' entries, which follow the text and must not meet its
// macros. C++ for OpenCL is left unread.
func (b *builder) withKernelTexts(src backend.Source, answers map[string]int64) backend.Source {
	isCPlusPlus := func(option string) bool { return strings.HasPrefix(strings.ToLower(option), "-cl-std=clc++") }
	if slices.ContainsFunc(b.options, isCPlusPlus) {
		return src
	}
	kernels, macros := clc.Texts(b.answered(answers))
	if src.Kernels = kernels; len(macros) > 0 {
		src.Text += "\n#undef " + strings.Join(macros, "\n#undef ") + "\n"
	}
	return src
}

// maxRounds bounds the builds that a source's questions may cost. Each level of nested conditions takes up to two.
const maxRounds = 8

// askDriver finds the driver's own macros, as far as the source tests them. What the driver will not tell is left out,
// and the source then counts as one that we cannot read.
func (b *builder) askDriver(options []string) (map[string]int64, error) {
	answers := map[string]int64{}
	for range maxRounds {
		questions := clc.Questions(b.answered(answers))
		if len(questions) == 0 {
			break
		}
		program, err := b.ctx.Build(backend.Source{Text: clc.Questionnaire(questions), Options: options})
		if isFaultOfSource(err) {
			break
		} else if err != nil {
			return nil, err
		}
		if err := errors.Join(readAnswers(program, questions, answers), program.Close()); err != nil {
			return nil, err
		}
	}
	return answers, nil
}

func readAnswers(program backend.Program, questions []string, answers map[string]int64) error {
	for i, question := range questions {
		kernel, err := program.Kernel(clc.QuestionKernel(i))
		if err != nil {
			return err
		}
		if answer, told := clc.Answer(kernel.Info().Params); told {
			answers[question] = answer
		}
	}
	return nil
}
