package main

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACheckpointOfSeveralPiecesIsReadWhole(t *testing.T) {
	saved := state{Iteration: 7}
	for i := range 2*pieceLen + 1 {
		saved.U, saved.R, saved.P = append(saved.U, float64(i)), append(saved.R, -float64(i)), append(saved.P, 0.5)
	}
	var file bytes.Buffer
	require.NoError(t, saved.write(&file))

	read, err := readState(bytes.NewReader(file.Bytes()))
	require.NoError(t, err)
	assert.Equal(t, saved, read)
	_, err = readState(bytes.NewReader(file.Bytes()[:file.Len()-1]))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}
