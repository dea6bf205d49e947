package cudasrc

// declaration is one declaration in a namespace or a class, as far as its shape tells what it is.
type declaration struct {
	number int // unique in its unit
	tokens []token
	head   []token // those before any body or initialiser
	// names are what it may declare. There may be too many, but no keyword.
	names     []string
	key       string // struct, class, union or enum, if its head has one
	qualified bool   // its name follows "::", so it was declared elsewhere first
	function  bool   // its head has a name and parameters
	body      int    // where among the tokens a function's body starts, with any initialisers of members; else 0
	macro     bool   // a macro stands for it, or for several
	braced    bool   // it has braces that are neither a function's body nor a variable's initialiser
	includes  bool   // it has an #include within it
	class     string // of which it is a member
	members   []*declaration
}

// name is that of a function. It is empty for an operator.
func (d *declaration) name() string {
	if len(d.names) == 0 {
		return ""
	}
	return d.names[len(d.names)-1]
}

// signature is all but a function's body.
func (d *declaration) signature() []token {
	if d.body > 0 {
		return d.tokens[:d.body]
	}
	return d.tokens
}

// covers reports whether the declaration has any of a range of its file's bytes.
func (d *declaration) covers(start, end int) bool {
	return d.tokens[0].at < end && start < d.tokens[len(d.tokens)-1].end()
}

// walk calls f on the declarations and on their members, each class before its own.
func walk(list []*declaration, f func(*declaration)) {
	for _, d := range list {
		f(d)
		walk(d.members, f)
	}
}
