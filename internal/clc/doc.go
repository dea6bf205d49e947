// Package clc reads OpenCL C: it translates the portable subset to CUDA C++, and tells kernels' parameters and
// whether they heed their groups.
//
// The source is preprocessed here, then parsed and typed in one pass. Since every expression's type is known, the
// output leans on nothing in which C++ differs from C: typedefs and enums are resolved, structs move to file scope,
// conversions are spelt out, and every name gets a suffix that no C++ keyword or CUDA name has. There is no fixed
// prelude. Each vector operation or built-in that the source uses becomes one small inline function.
//
// A fault in the source is an *Error with its line. So is what the subset lacks, but that refuses only the kernels that
// reach it. All functions are safe across goroutines.
package clc

import "fmt"

// The limits on a source. Work stops as soon as one is passed.
const (
	MaxSourceBytes  = 8 << 20 // of the source, and of each header
	MaxLineBytes    = 1 << 20
	MaxIncludeDepth = 64
	MaxIncludes     = 10_000
	MaxTokens       = 4_000_000 // read from files or made by macros
	MaxNesting      = 1000      // of macro arguments, expressions, statements and declarations

	maxTextBytes   = 64 << 20 // read from files, made by macros, or written as the translation
	maxCopiedBytes = 1 << 30  // moved while expressions' texts are joined
	maxObjectBytes = 1 << 30
	maxDerivations = 32 // pointers and array dimensions in one type
)

// Input is a source and what it is built with.
type Input struct {
	Name     string // what messages call Text
	Text     string
	Defines  map[string]string
	Include  []string
	FastMath bool
	// NoDoubles leaves cl_khr_fp64 undefined.
	NoDoubles bool
	// SingleConstants makes every floating constant a float, as -cl-single-precision-constant does.
	SingleConstants bool
	// LocalMemory is the most bytes that a group may have on the device. Zero sets no limit.
	LocalMemory int64
	// Answers has what an OpenCL driver said to the Questions of the source.
	Answers map[string]int64
}

// Error is a fault in a source, or something that the subset lacks.
type Error struct {
	File    string
	Line    int
	Message string
	// PastLimit means that the source is too large for the preprocessor, whatever compiler would follow it.
	PastLimit bool

	lacking bool // The source may be right, and the subset lacks what it uses.
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: error: %s", e.File, e.Line, e.Message) }

// fail abandons the work in hand. Every exported function catches it.
func fail(at token, format string, args ...any) { panic(newError(at, format, args...)) }

func newError(at token, format string, args ...any) *Error {
	message := fmt.Sprintf(format, args...)
	if len(message) > 400 {
		message = message[:400] + "..."
	}
	return &Error{File: at.file.name, Line: int(at.line), Message: message}
}

func exceed(at token, format string, args ...any) {
	panic(&Error{File: at.file.name, Line: int(at.line), Message: fmt.Sprintf(format, args...), PastLimit: true})
}

// refuse abandons the declaration in hand, which uses something that the subset lacks.
func refuse(at token, what string) {
	refusal := newError(at, "%s is not in the portable subset of OpenCL C", what)
	refusal.lacking = true
	panic(refusal)
}

// catch runs work and returns the *Error with which it failed, if it did.
func catch(work func()) (err error) {
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case *Error:
			err = fault
		default:
			panic(fault)
		}
	}()
	work()
	return nil
}
