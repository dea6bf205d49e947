// It leaks, so that the test can see where the library says the memory was allocated.
#include <gpuyard.h>
#include <stdio.h>

static int make_field(void **field) {
	const int code = gpuyard_alloc(0, 3000, NULL, field);
	return code;
}

int main(void) {
	void *field;
	if (gpuyard_open(NULL) || make_field(&field) || gpuyard_close() != GPUYARD_ERROR_LEAK) return 1;
	puts(gpuyard_last_error());
}
