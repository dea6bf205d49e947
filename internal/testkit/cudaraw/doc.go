// Package cudaraw calls libcuda, or its double, as another library in the process would. It needs Linux and cgo.
//
// The caller has locked its thread and made a context current, as Do does. Calls give the driver's code.
package cudaraw
