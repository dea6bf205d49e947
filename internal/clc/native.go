package clc

import (
	"slices"
	"strings"

	"github.com/gpuyard/gpuyard/backend"
)

// NativeKernels finds the kernels in CUDA C++ by a light parse, which knows pointers, built-in types and plain
// aliases of them. The architecture is a name such as "sm_90". The caller checks the result against the driver's sizes.
func NativeKernels(in Input, architecture string) (kernels []Kernel, err error) {
	err = catch(func() {
		tokens, unsure := nativeTokens(in, architecture)
		n := nativeParser{parser: newParser(tokens), aliases: map[string][]token{}, unsure: unsure}
		kernels = n.scan()
	})
	return kernels, err
}

// nativeTokens preprocesses CUDA C++, and reports whether a condition tested a macro that the compiler may have.
func nativeTokens(in Input, architecture string) (tokens []token, unsure bool) {
	predefined := "__FILE__\n__LINE__\n__CUDACC__ 1\n__CUDACC_RTC__ 1\n__cplusplus 201703L\n" +
		"__CUDA_ARCH__ " + strings.Trim(architecture, "sm_af") + "0\n"
	source := newPreprocessor(in, predefined)
	source.foreign = true
	tokens = slices.DeleteFunc(source.run(), func(t token) bool { return t.kind == pragmaToken || t.kind == strayToken })
	return tokens, len(source.guesses) > 0
}

type nativeParser struct {
	*parser
	aliases map[string][]token // nil for a name with two meanings
	unsure  bool               // a condition may have gone the other way, so types are not to be trusted
}

func (n *nativeParser) scan() (kernels []Kernel) {
	externC := false  // the declaration in hand has it
	var blocks []bool // whether each open brace is inside extern "C"
	inBlock := func() bool { return len(blocks) > 0 && blocks[len(blocks)-1] }
	for n.peek().kind != endToken {
		switch t := n.next(); t.text {
		case `"C"`:
			externC = true
		case "{":
			blocks, externC = append(blocks, externC || inBlock()), false
		case "}":
			blocks = blocks[:max(len(blocks)-1, 0)]
		case ";":
			externC = false
		case "typedef", "using":
			n.alias(t)
		case "__global__":
			k := n.kernel()
			if externC || inBlock() {
				k.Symbol = k.Name
			}
			kernels = append(kernels, k)
		}
	}
	// A prototype gives way to the definition, and to it alone gives its linkage.
	var merged []Kernel
	index := map[string]int{}
	for _, k := range kernels {
		if at, seen := index[k.Name]; seen {
			k.Symbol = max(k.Symbol, merged[at].Symbol)
			merged[at] = k
		} else {
			index[k.Name], merged = len(merged), append(merged, k)
		}
	}
	return merged
}

func (n *nativeParser) alias(keyword token) {
	start := n.at
	for n.peek().kind != endToken && !n.peek().is(";") && !n.peek().is("{") {
		n.next()
	}
	words := n.tokens[start:n.at]
	if len(words) < 2 || !n.peek().is(";") {
		return
	}
	name, meaning := words[len(words)-1].text, words[:len(words)-1]
	if keyword.is("using") {
		name, meaning = words[0].text, words[2:]
	}
	if _, seen := n.aliases[name]; seen || n.unsure {
		meaning = nil
	}
	n.aliases[name] = meaning
}

var nativeAttributes = wordSet(`__launch_bounds__ __cluster_dims__ __maxnreg__ __block_size__ __attribute__`)

func (n *nativeParser) kernel() (k Kernel) {
	for !n.peek().is("(") && n.peek().kind != endToken {
		if n.peek().is("<") { // the arguments of an instance
			n.skipArguments()
		} else if k.Name = n.next().text; nativeAttributes[k.Name] {
			n.skipGroup("(", ")")
		}
	}
	start := n.at + 1
	n.skipGroup("(", ")")
	list := n.tokens[start:n.at]
	if len(list) == 1 || len(list) == 2 && list[0].is("void") {
		return k
	}
	var words []token // those outside any brackets
	depth := 0
	for _, t := range list {
		switch {
		case depth == 0 && (t.is(",") || t.is(")")):
			k.Params, words = append(k.Params, n.param(words)), nil
		case t.is("(") || t.is("<") || t.is("[") || t.is("{"):
			if depth++; depth == 1 {
				words = append(words, t)
			}
		case t.is(")") || t.is(">") || t.is("]") || t.is("}") || t.is(">>"):
			depth -= len(t.text)
		case depth == 0:
			words = append(words, t)
		}
	}
	return k
}

func (n *nativeParser) skipArguments() {
	for depth := 0; n.peek().kind != endToken; {
		text := n.next().text
		if depth += strings.Count(text, "<") - strings.Count(text, ">"); depth <= 0 {
			return
		}
	}
}

var (
	nativeNoise   = wordSet("const volatile __restrict__ __restrict __grid_constant__ struct std cuda :")
	nativeNumbers = map[string]*ctype{
		"float": floatType, "double": doubleType, "size_t": ulongType, "ptrdiff_t": longType,
		"int8_t": charType, "uint8_t": ucharType, "int16_t": shortType, "uint16_t": ushortType,
		"int32_t": intType, "uint32_t": uintType, "int64_t": longType, "uint64_t": ulongType,
	}
	integerWords = wordSet("signed unsigned char short int long")
)

func (n *nativeParser) param(words []token) (param Param) {
	if at := slices.IndexFunc(words, func(t token) bool { return t.is("=") }); at >= 0 {
		words = words[:at]
	}
	for len(words) > 0 && words[len(words)-1].is("[") && len(words) < 64 {
		words = slices.Insert(slices.Clone(words[:len(words)-1]), max(len(words)-2, 0), token{text: "*"})
	}
	if last := len(words) - 1; last > 0 && words[last].kind == nameToken && !integerWords[words[last].text] &&
		!nativeNoise[words[last].text] && slices.ContainsFunc(words[:last], isMeaningful) {
		param.Name, words = words[last].text, words[:last]
	}
	param.Type = strings.NewReplacer(" *", "*", "<", "<...>").Replace(spell(words))
	var base []string
	stars, aliased := 0, false
	for steps := 0; len(words) > 0 && steps < 64; steps++ {
		t := words[0]
		words = words[1:]
		switch meaning := n.aliases[t.text]; {
		case len(meaning) > 0 && len(meaning) < 16:
			words, aliased = slices.Concat(meaning, words), true
		case t.is("*"):
			stars++
		case t.is("const") && stars == 0:
			param.Const = true
		case isMeaningful(t):
			base = append(base, t.text)
		}
	}
	if len(words) > 0 || slices.Contains(base, "(") || aliased && slices.Contains(base, "<") {
		return Param{ParamInfo: backend.ParamInfo{Name: param.Name}}
	}
	// The const of "const Alias p" may be the pointer's own.
	param.Const = param.Const && stars == 1 && (!aliased || strings.Contains(param.Type, "*"))
	if number := nativeNumber(base); number != nil && stars < 2 {
		param.Kind, param.Size, param.Layout = backend.ArgValue, int(number.bytes), number.layout()
	}
	if stars > 0 {
		param.Kind, param.Size = backend.ArgBuffer, 0
	}
	if n.unsure {
		param.Layout, param.Const = nil, false // The compiler is asked for these.
	}
	return param
}

func isMeaningful(t token) bool { return !nativeNoise[t.text] }

func nativeNumber(words []string) *ctype {
	if len(words) == 1 && nativeNumbers[words[0]] != nil {
		return nativeNumbers[words[0]]
	}
	var number *ctype
	for _, word := range words {
		if !integerWords[word] {
			return nil
		}
		if number == nil {
			number = intType
		}
		if named := namedTypes[word]; named != nil && named != intType {
			number = named
		}
	}
	if number != nil && slices.Contains(words, "unsigned") {
		return integerOf(number.bytes, false)
	}
	return number
}
