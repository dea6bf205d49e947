#pragma once
#include <stddef.h>
#define CLOCKS_PER_SEC 1000000L
namespace std {
using ::clock; using ::clock_t;
}
