package clc

import (
	"strconv"
	"strings"
)

// preprocessor turns a source into tokens with no directive and no macro left.
type preprocessor struct {
	include []string
	// foreign means CUDA C++: headers that are not the user's own are passed over.
	foreign bool
	// missedHeader means that one has been, which may have defined any macro.
	missedHeader bool
	macros       map[string]*macro
	open         []*openFile
	once         map[string]bool
	// guesses are the questions that only a driver can answer, and that are not among its answers.
	guesses   map[string]bool
	answers   map[string]int64
	undefined map[string]bool // by #undef, so that a driver's macro of the name is gone too
	tested    map[string]bool // by a condition
	// leavesStandard leaves OpenCL's own constants as they stand, unless inDirective.
	leavesStandard, inDirective bool
	// pushed holds what #pragma push_macro saved, with nil for a name that was not defined.
	pushed map[string][]*macro

	tokens, bytes, includes, depth, counter int
}

type openFile struct {
	*lexer
	conditions []condition
	// nextDir is the index of the include directory at which #include_next starts.
	nextDir int
}

// condition is an #if that has not met its #endif.
type condition struct {
	at                     token
	active, taken, sawElse bool
}

func newPreprocessor(in Input, predefined string) *preprocessor {
	p := &preprocessor{
		include:   in.Include,
		macros:    map[string]*macro{},
		once:      map[string]bool{},
		guesses:   map[string]bool{},
		answers:   in.Answers,
		undefined: map[string]bool{},
		tested:    map[string]bool{},
		pushed:    map[string][]*macro{},
	}
	builtIn := newLexer(&file{name: "<built-in>"}, predefined)
	for name := builtIn.next(); name.kind != endToken; name = builtIn.next() {
		p.define(name, append([]token{name}, builtIn.restOfLine()...))
		p.macros[name.text].standard = true
	}
	p.defineComputed()
	p.push(&file{name: in.Name}, in.Text)
	p.push(&file{name: "<defines>"}, in.defineLines())
	return p
}

func (p *preprocessor) push(from *file, text string) {
	checkText(from, text)
	p.open = append(p.open, &openFile{lexer: newLexer(from, text)})
}

var unescapeQuotes = strings.NewReplacer(`\"`, `"`, `\\`, `\`)

// run gives all the tokens, then an end token.
func (p *preprocessor) run() []token {
	var tokens []token
	source := expander{p: p, fromFiles: true}
	for {
		t := source.next()
		if t.is("_Pragma") {
			opening, text, closing := source.next(), source.next(), source.next()
			if !opening.is("(") || text.kind != stringToken || !closing.is(")") {
				fail(t, "_Pragma takes one string in parentheses")
			}
			words := newLexer(t.file, unescapeQuotes.Replace(text.text[1:len(text.text)-1]))
			words.line = t.line
			var forParser bool
			if t, forParser = p.pragma(t, words.restOfLine()); !forParser {
				continue
			}
		}
		tokens = append(tokens, t)
		if t.kind == endToken {
			return tokens
		}
	}
}

// spend charges work against the limits.
func (p *preprocessor) spend(at token, tokens, bytes int) {
	p.tokens += tokens
	p.bytes += bytes
	if p.tokens > MaxTokens || p.bytes > maxTextBytes {
		exceed(at, "with its macros and headers the source passes the limit of %d tokens or %d bytes",
			MaxTokens, maxTextBytes)
	}
}

func (p *preprocessor) innermost() *openFile { return p.open[len(p.open)-1] }

func (f *openFile) active() bool {
	return len(f.conditions) == 0 || f.conditions[len(f.conditions)-1].active
}

// read gives the files' next token, obeying the directives before it.
func (p *preprocessor) read() token {
	for {
		f := p.innermost()
		t := f.next()
		p.spend(t, 1, 0)
		switch {
		case t.kind == endToken && len(f.conditions) > 0:
			fail(f.conditions[len(f.conditions)-1].at, "the #if has no #endif")
		case t.kind == endToken && len(p.open) > 1:
			p.open = p.open[:len(p.open)-1]
		case t.first && t.is("#"):
			p.inDirective = true
			pragma, ok := p.directive(f, f.restOfLine())
			if p.inDirective = false; ok {
				return pragma
			}
		case f.active():
			return t
		}
	}
}

// directive obeys one directive, and returns it if it is a pragma for the parser.
func (p *preprocessor) directive(f *openFile, line []token) (pragma token, ok bool) {
	if len(line) == 0 {
		return token{}, false
	}
	name, args := line[0], line[1:]
	p.spend(name, len(line), 0)
	if p.conditional(f, name, args) || !f.active() {
		return token{}, false
	}
	switch name.text {
	case "define":
		p.define(name, args)
	case "undef":
		delete(p.macros, macroName(name, args))
		p.undefined[args[0].text] = true
	case "include", "include_next", "import":
		p.includeHeader(name, args)
	case "line":
		p.renumber(f, name, p.expand(name, args))
	case "error":
		fail(name, "#error %s", spell(args))
	case "warning", "ident", "sccs":
	case "pragma":
		return p.pragma(name, args)
	default:
		if name.kind != numberToken {
			fail(name, "unknown directive %v", name)
		}
		p.renumber(f, name, line) // Another preprocessor left this marker.
	}
	return token{}, false
}

// pragma obeys one of the preprocessor's pragmas, or else gives it as a token for the parser.
func (p *preprocessor) pragma(at token, args []token) (pragma token, ok bool) {
	switch {
	case len(args) == 0:
	case args[0].is("once"):
		p.once[p.innermost().file.path] = true
	case args[0].is("push_macro") || args[0].is("pop_macro"):
		p.stackMacro(args[0], args[1:])
	case len(args) > 1 && args[0].is("GCC") && args[1].is("error"):
		fail(at, "#pragma %s", spell(args))
	default:
		if args[0].is("unroll") || args[0].is("pack") {
			args = append(args[:1:1], p.expand(at, args[1:])...)
		}
		at.kind, at.text = pragmaToken, spellApart(args)
		return at, true
	}
	return token{}, false
}

func (p *preprocessor) stackMacro(verb token, args []token) {
	if len(args) < 3 || args[1].kind != stringToken {
		fail(verb, "%s takes a macro's name as a string in parentheses", verb.text)
	}
	name := strings.Trim(args[1].text, `"`)
	switch saved := p.pushed[name]; {
	case verb.is("push_macro"):
		p.pushed[name] = append(saved, p.macros[name])
	case len(saved) > 0:
		if p.macros[name], p.pushed[name] = saved[len(saved)-1], saved[:len(saved)-1]; p.macros[name] == nil {
			delete(p.macros, name)
		}
	}
}

func spellApart(tokens []token) string {
	for i := range tokens {
		tokens[i].spaced = true
	}
	return spell(tokens)
}

func macroName(directive token, args []token) string {
	if len(args) == 0 || args[0].kind != nameToken {
		fail(directive, "%s needs the name of a macro", directive.text)
	}
	return args[0].text
}

// conditional obeys #if and its kin, and reports whether the directive was one of them.
func (p *preprocessor) conditional(f *openFile, name token, args []token) bool {
	switch name.text {
	case "if", "ifdef", "ifndef":
		outer := f.active()
		holds := outer && p.holds(name, args)
		f.conditions = append(f.conditions, condition{at: name, active: holds, taken: holds || !outer})
	case "elif", "elifdef", "elifndef", "else", "endif":
		if len(f.conditions) == 0 {
			fail(name, "#%s has no #if", name.text)
		}
		c := &f.conditions[len(f.conditions)-1]
		if name.is("endif") {
			f.conditions = f.conditions[:len(f.conditions)-1]
			break
		}
		if c.sawElse {
			fail(name, "#%s comes after #else", name.text)
		}
		c.sawElse = name.is("else")
		c.active = !c.taken && (c.sawElse || p.holds(name, args))
		c.taken = c.taken || c.active
	default:
		return false
	}
	return true
}

func (p *preprocessor) holds(directive token, args []token) bool {
	if strings.HasSuffix(directive.text, "def") {
		return p.isDefined(macroName(directive, args)) != strings.HasSuffix(directive.text, "ndef")
	}
	var tokens []token
	source := expander{p: p, stack: []expansion{{tokens: args}}, end: directive}
	for t := source.next(); t.kind != endToken; t = source.next() {
		if t.kind == nameToken {
			var value int64
			if t.is("defined") {
				value = truth(p.isDefined(source.definedOperand(t)))
			} else {
				value = p.valueInCondition(t.text)
			}
			t.kind, t.text = numberToken, strconv.FormatInt(value, 10)
		}
		tokens = append(tokens, t)
	}
	return evaluate(directive, tokens) != 0
}

func (p *preprocessor) renumber(f *openFile, at token, args []token) {
	if len(args) == 0 {
		fail(at, "#line needs a number")
	}
	number, err := strconv.ParseUint(args[0].text, 10, 30)
	if err != nil {
		fail(at, "#line needs a number below 2^30, not %v", args[0])
	}
	f.line = int32(number) - 1
	if len(args) > 1 {
		if args[1].kind != stringToken || len(args[1].text) > 4096 {
			fail(at, "%v is not a file name", args[1])
		}
		f.file = &file{name: unescape(args[1]), path: f.file.path}
	}
}
