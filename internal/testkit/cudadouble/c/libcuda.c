// The parts are one translation unit, which keeps the build quick and their shared state private.
#include "double.h"

#include "device.c"
#include "memory.c"
#include "stream.c"
#include "graph.c"
#include "kernel.c"
