// The parts are one translation unit, which keeps the build quick and their shared state private.
#include "double.h"

#include "device.c"
#include "memory.c"
#include "copy.c"
#include "stream.c"
#include "event.c"
#include "kernel.c"
#include "graph.c"
#include "capture.c"
#include "per_thread.c"
#include "programs.c"
