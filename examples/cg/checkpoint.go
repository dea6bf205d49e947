package main

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/gpuyard/gpuyard/group"
)

// state is all that a restart needs. It has whole arrays, so it does not depend on how they were divided.
type state struct {
	Iteration int
	U, R, P   []float64
}

// pieceLen is how many elements of each array go in one of gob's messages, which may have at most 8 GiB.
const pieceLen = 1 << 16

// write gives the file a state for each piece of the arrays.
func (s state) write(file io.Writer) (err error) {
	encoder := gob.NewEncoder(file)
	for lo := 0; lo < len(s.U) && err == nil; lo += pieceLen {
		hi := min(lo+pieceLen, len(s.U))
		err = encoder.Encode(state{s.Iteration, s.U[lo:hi], s.R[lo:hi], s.P[lo:hi]})
	}
	return err
}

func readState(file io.Reader) (whole state, err error) {
	for decoder := gob.NewDecoder(file); ; {
		var piece state
		if err := decoder.Decode(&piece); errors.Is(err, io.EOF) && whole.U != nil {
			return whole, nil
		} else if err != nil {
			return state{}, err
		}
		whole = state{piece.Iteration, append(whole.U, piece.U...), append(whole.R, piece.R...), append(whole.P, piece.P...)}
	}
}

// save is called on every rank, and the first writes the file. Closing the manager then keeps the others from leaving
// before it has, which would make the launcher end the job.
func (s *solver) save(path string) (err error) {
	saved := state{Iteration: s.iteration}
	if saved.U, err = s.fetch(s.u); err != nil {
		return err
	}
	if saved.R, err = s.fetch(s.r); err != nil {
		return err
	}
	if saved.P, err = s.fetch(s.p); err != nil {
		return err
	}
	if !isFirstRank(s.group) {
		return nil
	}

	file, err := os.Create(path + ".new") // so that a failure leaves the last checkpoint whole
	if err != nil {
		return err
	}
	err = saved.write(file)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	log.Printf("interrupted at iteration %d; --restart goes on from %s", s.iteration, path)
	return nil
}

// load has every rank read the file, and keep its own planes.
func (s *solver) load(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	saved, err := readState(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}

	s.iteration = saved.Iteration
	if err := group.Upload(s.group, s.u, saved.U); err != nil {
		return err
	}
	if err := group.Upload(s.group, s.r, saved.R); err != nil {
		return err
	}
	return group.Upload(s.group, s.p, saved.P)
}
