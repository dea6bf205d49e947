#pragma once
#include <stddef.h>
#define EOF (-1)
#define BUFSIZ 8192
#define FILENAME_MAX 4096
namespace std {
using ::printf;
}
