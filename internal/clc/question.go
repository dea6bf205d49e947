package clc

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
)

// A source may test macros that only its OpenCL driver knows, such as cl_khr_fp16. To read what the driver will read,
// the preprocessor notes each such test as a question, which is an expression for #if. The caller has the driver
// answer, and reads the source again, until no question is left.

// Questions gives what the source asks of its driver that in.Answers lacks. An answer may lead to further questions.
func Questions(in Input) []string {
	var source *preprocessor
	_ = catch(func() { // An #error may well come of a wrong guess.
		source = newPreprocessor(in, in.predefined())
		source.run()
	})
	if source == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(source.guesses))
}

// answerBits is how much of an answer is asked for.
const answerBits = 63

// Questionnaire is a program with a kernel for each question, which has a parameter for each bit that is set in the
// answer. So building it is enough, and nothing has to run.
func Questionnaire(questions []string) string {
	var text strings.Builder
	for i, question := range questions {
		fmt.Fprintf(&text, "__kernel void %s(char gpuyard_first\n", QuestionKernel(i))
		for bit := range answerBits {
			fmt.Fprintf(&text, "#if (%s) >> %d & 1\n, char %s%[2]d\n#endif\n", question, bit, bitPrefix)
		}
		text.WriteString(") {}\n")
	}
	return text.String()
}

const bitPrefix = "gpuyard_bit"

// QuestionKernel names the kernel of a Questionnaire that holds an answer.
func QuestionKernel(question int) string { return fmt.Sprint("gpuyard_question", question) }

// Answer reads the parameters of a QuestionKernel. It fails if the driver does not tell their names.
func Answer(params []backend.ParamInfo) (answer int64, ok bool) {
	for _, param := range params {
		if bit, err := strconv.ParseUint(strings.TrimPrefix(param.Name, bitPrefix), 10, 8); err == nil {
			answer |= 1 << bit
		}
	}
	return answer, len(params) > 0 && params[0].Name != ""
}

// ask gives the driver's answer. Without one it notes the question, and gives the guess, which is what a translation
// goes by.
func (p *preprocessor) ask(question string, guess int64) int64 {
	if answer, known := p.answers[question]; known {
		return answer
	}
	p.guesses[question] = true
	return guess
}

func definedQuestion(name string) string { return "defined(" + name + ")" }

// Every driver defines the first of these macros, each to a value of its own. A driver may also lack the second.
var (
	versionMacros  = wordSet("__OPENCL_VERSION__ __OPENCL_C_VERSION__")
	optionalMacros = wordSet(`CL_VERSION_2_0 CL_VERSION_3_0 cl_khr_int64_base_atomics cl_khr_int64_extended_atomics
		FP_FAST_FMA FP_FAST_FMAF`)
)

// driversPrefixes start the names of the other macros that a driver may have.
var driversPrefixes = []string{"_", "cl_", "cles_", "CL_", "CLK_", "FP_", "POCL_", "CUDA"}

func mayBeDriversMacro(name string) bool {
	return name != "cl_khr_fp64" && !strings.HasPrefix(name, "__CUDA") && name != "__cplusplus" &&
		slices.ContainsFunc(driversPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func (p *preprocessor) isDefined(name string) bool {
	p.tested[name] = true
	m, defined := p.macros[name]
	unseen := !defined && !p.undefined[name] && (p.missedHeader || mayBeDriversMacro(name))
	if unseen || defined && m.standard && optionalMacros[name] {
		return p.ask(definedQuestion(name), truth(defined)) != 0
	}
	return defined
}

// valueInCondition is that of a name which no macro of ours has replaced.
func (p *preprocessor) valueInCondition(name string) int64 {
	if p.macros[name] == nil && p.isDefined(name) {
		return p.ask(name, 0)
	}
	return truth(name == "true")
}

// standardValue is that of a macro of ours, which holds one number, on the driver.
func (p *preprocessor) standardValue(name string, m *macro) string {
	ours, _ := strconv.ParseInt(m.body[0].text, 10, 64) // standardMacros has it in decimal
	return strconv.FormatInt(p.ask(name, ours), 10)
}
