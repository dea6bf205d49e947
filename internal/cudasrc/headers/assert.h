#pragma once
// NVRTC has the macro already, but defines it before a source can define NDEBUG.
#ifdef NDEBUG
#undef assert
#define assert(condition) ((void)0)
#endif
