package engine

// Face is embedded in each of devmgr's types that stands for one of the engine's. It adds nothing to what a program can
// call, and lets gpuyard's other packages reach the engine through [Of].
type Face[T any] struct{ core T }

func (f Face[T]) unwrap() T { return f.core }

func (f *Face[T]) replace(core T) { f.core = core }

// Of gives what one of devmgr's values stands for: the [*Queue] of a *devmgr.Queue, the [View] of a devmgr.Buffer, and
// so on. A pointer must not be nil.
func Of[T any, F interface{ unwrap() T }](face F) T { return face.unwrap() }

// With gives a copy of one of devmgr's values that stands for another core, such as the stand-in of its queue.
func With[T, F any, P interface {
	*F
	replace(T)
}](face P, core T) P {
	copied := *face
	P(&copied).replace(core)
	return &copied
}

// NewFace is for devmgr, to make its values.
func NewFace[T any](core T) Face[T] { return Face[T]{core} }

// Core is Of for devmgr, which can name the embedded field. Unlike Of, it costs no call.
func Core[T any](f Face[T]) T { return f.core }
