// Each scenario is a C program's use of the library, in a process of its own. The configuration opens two devices.

#include "rig.h"

#include "memory.h"
#include "process.h"
#include "streams.h"

#include "captures.h"

int main(int argc, char **argv) {
	void (*scenario)(void) = argc == 2 ? (void (*)(void))dlsym(RTLD_DEFAULT, argv[1]) : NULL;
	EXPECT(scenario);
	scenario();
}
