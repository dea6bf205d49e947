package clc

import (
	"fmt"
	"strings"
)

// launchParam has what CUDA does not know about a launch, as backend.Translated describes it. It is the last parameter
// of every function.
var launchParam = expr{text: "clc_launch", typ: &ctype{kind: recordKind, record: &record{cuda: "clc_Launch"}}}

const launchDefinition = "struct clc_Launch { unsigned long long x; unsigned y, z, uneven, dims; };\n"

// returnIfSurplus opens a kernel that ignores groups. A launch of whole groups pays only for the first test.
const returnIfSurplus = " if (clc_launch.uneven && (" +
	"(" + widened + "blockIdx.x * blockDim.x + threadIdx.x >= clc_launch.x) | " +
	"(blockIdx.y * blockDim.y + threadIdx.y >= clc_launch.y) | " +
	"(blockIdx.z * blockDim.z + threadIdx.z >= clc_launch.z))) return;"

// alongAxis fills in a formula, in which @ is the axis and # the launch's parameter.
func alongAxis(formula, launch string, axis int64) string {
	return strings.NewReplacer("@", "xyz"[axis:axis+1], "#", launch).Replace(formula)
}

// workItems has each function's formula, and its value past the third dimension.
var workItems = map[string][2]string{
	"get_global_id":           {widened + "blockIdx.@ * blockDim.@ + threadIdx.@", "0"},
	"get_global_size":         {"#.@", "1"},
	"get_local_id":            {"threadIdx.@", "0"},
	"get_local_size":          {"blockDim.@", "1"},
	"get_enqueued_local_size": {"blockDim.@", "1"},
	"get_group_id":            {"blockIdx.@", "0"},
	"get_num_groups":          {"gridDim.@", "1"},
	"get_global_offset":       {"0", "0"},
}

func (p *parser) workItem(name token) func([]expr) expr {
	values, found := workItems[name.text]
	if !found {
		return nil
	}
	along := func(axis int64) string { return alongAxis(values[0], "a", axis) }
	return func(args []expr) expr {
		wantArguments(name, args, 1)
		axis := p.convert(name, args[0], uintType)
		if axis.known && axis.value < 3 {
			e := p.apply(ulongType, along(axis.value), launchParam)
			e.low = "(" + strings.TrimPrefix(alongAxis(values[0], launchParam.text, axis.value), widened) + ")"
			return e
		}
		body := fmt.Sprintf("b == 0 ? %s : b == 1 ? %s : b == 2 ? %s : %s", along(0), along(1), along(2), values[1])
		return p.apply(ulongType, body, launchParam, axis)
	}
}

func (p *parser) workDimensions(name token) func([]expr) expr {
	if !name.is("get_work_dim") || p.current == nil {
		return nil
	}
	return func(args []expr) expr {
		wantArguments(name, args, 0)
		return p.apply(uintType, "a.dims", launchParam)
	}
}
