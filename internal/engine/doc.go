// Package engine runs what a program submits: commands, their order, staged copies, captures and graphs. Package devmgr
// is its typed face, which checks each call's arguments and names the call in its errors.
//
// A [Command] goes to a [Queue]. The queue hands it to its runner, which numbers it on a stream, makes the stream wait
// for whatever the command's buffers require, and gives it to the driver. During a capture a branch takes the runner's
// place, and keeps the command for a [Graph].
//
// Unless a type says otherwise, it is safe across goroutines.
package engine
