// Package release has only tests. They hold the project to its manual: the code there compiles and runs, and the links
// resolve.
package release
