// A test double for NVRTC 13.0. It compiles nothing: its output is a heading and the source.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

enum { OK = 0, OUT_OF_MEMORY = 1, INVALID_OPTION = 5, COMPILATION = 6 };

typedef struct {
	char *name, *text, *log, *cubin, *ptx;
} program;

static const int architectures[] = {75, 80, 86, 89, 90};

EXPORT int nvrtcVersion(int *major, int *minor) { return *major = 13, *minor = 0, OK; }
EXPORT int nvrtcGetNumSupportedArchs(int *count) { return *count = sizeof architectures / sizeof(int), OK; }
EXPORT int nvrtcGetSupportedArchs(int *list) { return memcpy(list, architectures, sizeof architectures), OK; }

EXPORT int nvrtcCreateProgram(program **p, const char *text, const char *name, int count, void *headers, void *names) {
	(void)count, (void)headers, (void)names;
	*p = calloc(1, sizeof **p);
	(*p)->name = strdup(name), (*p)->text = strdup(text);
	return OK;
}

EXPORT int nvrtcDestroyProgram(program **p) {
	free((*p)->name), free((*p)->text), free((*p)->log), free((*p)->cubin), free((*p)->ptx), free(*p);
	return OK;
}

#define GIVE(code, ...) (asprintf(__VA_ARGS__) < 0 ? OUT_OF_MEMORY : (code))

EXPORT int nvrtcCompileProgram(program *p, int count, const char **options) {
	const char *target = "compute_75";
	for (int i = 0; i < count; i++) {
		if (options[i][0] != '-') return GIVE(INVALID_OPTION, &p->log, "nvrtc: error: unknown option %s", options[i]);
		if (!strncmp(options[i], "--gpu-architecture=", 19)) target = options[i] + 19;
	}
	const char *fault = strstr(p->text, "undeclared");
	if (fault) {
		int line = 1;
		for (const char *at = p->text; at < fault; at++) line += *at == '\n';
		return GIVE(COMPILATION, &p->log, "%s(%d): error: identifier \"undeclared\" is undefined", p->name, line);
	}
	if (!strncmp(target, "sm_", 3)) return GIVE(OK, &p->cubin, "cudadouble cubin for %s\n%s", target, p->text);
	return GIVE(OK, &p->ptx, "// Cuda compilation tools, release 13.0\n.version 9.0\n// %s\n%s", target, p->text);
}

// An instance's symbol is its own text.
EXPORT int nvrtcAddNameExpression(program *p, const char *name) { return (void)p, (void)name, OK; }
EXPORT int nvrtcGetLoweredName(program *p, const char *name, const char **to) { return (void)p, *to = name, OK; }

#define GETTERS(Name, field) \
	EXPORT int nvrtcGet##Name##Size(program *p, size_t *n) { return *n = p->field ? strlen(p->field) + 1 : 0, OK; } \
	EXPORT int nvrtcGet##Name(program *p, char *text) { return p->field ? strcpy(text, p->field), OK : OK; }
GETTERS(ProgramLog, log) GETTERS(CUBIN, cubin) GETTERS(PTX, ptx)
