//go:build !linux

package launcher

import "errors"

// board is absent here. Only Linux has the locks that one is made of.
type board struct{}

func processBoard() (*board, error) { return nil, errors.ErrUnsupported }

func (*board) post(string, int, string) error { return errors.ErrUnsupported }

func (*board) has(string, int, string) bool { return false }
