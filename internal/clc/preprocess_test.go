package clc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func preprocess(in Input) (text string, err error) {
	err = catch(func() { text = strings.TrimSpace(spellApart(newPreprocessor(in, in.predefined()).run())) })
	return text, err
}

func TestMacrosAndConditionsFollowC(t *testing.T) {
	for source, want := range map[string]string{
		"#define a a b\n#define b a\na":                                                 "a a",
		"#define f(x) x*g\n#define g(x) f(x)\nf(2)(9)":                                  "2 * 9 * g",
		"#define f(x) [x]\nf f (1) f((a,b)) f()":                                        "f [ 1 ] [ ( a , b ) ] [ ]",
		"#define f (x)\nf(1)":                                                           "( x ) ( 1 )",
		"#define f(x) x\n#define g f(g)\nf(f(g))":                                       "g",
		"#define s(x) #x\n#define t(x) s(x)\n#define N 4\ns(N  + \"a\") t(N)":           `"N + \"a\"" "4"`,
		"#define j(a,b,c) a##b##c\n#define xy 1\nj(x,,y) j(,,) j(,<,<) j(xy,2,)":        "1 << xy2",
		"#define p(f, ...) g(f, ##__VA_ARGS__)\np(1) p(1,2,3)":                          "g ( 1 ) g ( 1 , 2 , 3 )",
		"#define p(rest...) g(rest)\np(1,2)":                                            "g ( 1 , 2 )",
		"#define A 1 /* two\nlines */ + \\\r\n 2 // no\nA __LINE__":                     "1 + 2 4",
		"#define f(x) x\nf(\n#ifdef NO\n1\n#else\n2\n#endif\n)":                         "2",
		"#if 0\nit's\n#if 1\n#error\n#else\nx\n#endif\n#elif 2>1\ny\n#else\nz\n#endif":  "y",
		"#if -1 < 0u || 0 && 1/0 || NO\nx\n#elif (1<<40)>>39 == 2 ? 'a' : 0\ny\n#endif": "y",
		"#define D defined(D)\n#if D\nx\n#endif\n#undef D\nD":                           "x D",
		"#line 40 \"b.cl\"\n__LINE__ __FILE__":                                          `40 "b.cl"`,
	} {
		got, err := preprocess(Input{Text: source})
		require.NoError(t, err, source)
		assert.Equal(t, want, got, source)
	}
}

func TestThePreprocessorTakesWhatClangsDoes(t *testing.T) {
	for source, want := range map[string]string{
		"#if defined __has_builtin && !__has_builtin(no)\n__has_builtin(__builtin_expect)\n#endif": "1",
		"__has_attribute(__aligned__) __has_attribute(mode) __has_extension(c_alignas)":            "1 0 1",
		"__has_feature(none) __has_warning(\"-Wa\") __is_identifier(int) __is_identifier(n)":       "0 0 0 1",
		"__has_include(<none/at all.h>) __has_include(\"none.h\")":                                 "0 0",
		"#define A\n#if 0\n#elifndef A\nx\n#elifdef A\ny\n#endif":                                  "y",
		"#define f(a, ...) a __VA_OPT__((__VA_ARGS__))\n#define E\nf(1) f(2, E) f(3, 4)":           "1 2 3 ( 4 )",
		"#define f(a, ...) a ## __VA_OPT__(b) c\nf(x) f(x, 1)":                                     "x c xb c",
		"__COUNTER__ __COUNTER__ __BASE_FILE__ __FILE_NAME__":                                      `0 1 "a/b" "b"`,
		"#define A 1\n#pragma push_macro(\"A\")\n#undef A\nA _Pragma(\"pop_macro(\\\"A\\\")\") A":  "A 1",
		"# 7 \"c.cl\" 1\n#ident \"x\"\n__LINE__ __FILE__":                                          `8 "c.cl"`,
		"%:define j(a) a %:%: 1\n<% j(x)<::> %> ??=":                                               "{ x1 [ ] } #",
		"#define a$ 1\n#define größe 2\na$\u00a0größe":                                             "1 2",
		"#if 'ab' == 0x6162 && L'\\u00e9' == 233 && '\\e' == 27 && (0, 0b10) == 2\nx\n#endif":      "x",
	} {
		got, err := preprocess(Input{Name: "a/b", Text: source})
		require.NoError(t, err, source)
		assert.Equal(t, want, got, source)
	}
	got, err := preprocess(Input{Text: "__DATE__ __TIME__"})
	require.NoError(t, err)
	assert.Regexp(t, `^"\w{3} [ \d]\d \d{4}" "\d\d:\d\d:\d\d"$`, got)
}

func TestHeadersAreFoundBesideTheirIncluderThenInOrder(t *testing.T) {
	root := t.TempDir()
	for name, text := range map[string]string{
		"one/sub/a.h": "#pragma once\n#include \"b.h\"\n#include <b.h>",
		"one/sub/b.h": "beside",
		"one/b.h":     "first",
		"two/b.h":     "second",
		"two/loop.h":  "#include <loop.h>",
		"two/twice.h": "#ifndef DEEP\n#define DEEP\n#include <twice.h>\n#else\ndeep\n#endif",
		"one/next.h":  "#if __has_include_next(<next.h>)\n#include_next <next.h>\n#endif",
		"two/next.h":  "__has_include_next(<next.h>) __INCLUDE_LEVEL__",
		"two/bad.h":   "\n#error here",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	include := func(text string) (string, error) {
		return preprocess(Input{Text: text, Include: []string{filepath.Join(root, "one"), filepath.Join(root, "two")}})
	}
	got, err := include("#define A \"sub/a.h\"\n#include A\n#include <sub/a.h>\n#include <twice.h>")
	require.NoError(t, err)
	assert.Equal(t, "beside first deep", got)
	got, err = include("#include <next.h>\n#import <b.h>\n#import <b.h>\n__has_include(<b.h>)")
	require.NoError(t, err)
	assert.Equal(t, "0 2 first 1", got)
	for header, want := range map[string]string{
		"loop.h": "64 levels", "bad.h": "bad.h:2: error: #error here", "sub": "none of the include directories",
	} {
		_, err = include("#include <" + header + ">")
		assert.ErrorContains(t, err, want)
	}
}
