// The files that a process writes as it runs: the pool's log, and the timeline.
#pragma once
#include <sys/types.h>

#include "preload.h"

enum { OUTPUT_BYTES = 64 << 10, LONGEST_PIECE = 1024 };

// An output holds text on its way to a file. Its user serialises the calls. After a failure, which it reports on
// standard error, it drops everything.
struct output {
	bool tried, open;
	int file;
	dev_t file_system; // with the inode, this tells whether the program has closed the file and reused its descriptor
	ino_t inode;
	char *path;
	const char *ending; // follows the text after every write, so that the file is whole if the process is killed
	size_t length;
	char text[OUTPUT_BYTES];
};

// output_open makes a file that no other process of this run has written, nor any process is writing. The device
// replaces {device} in the pattern, and the suffix goes before the extension. A stream such as /dev/stderr is added to.
void output_open(struct output *output, struct file_setting wanted, const char *device, const char *suffix);
// output_print adds at most LONGEST_PIECE bytes, which reach the file in one write.
__attribute__((format(printf, 2, 3))) void output_print(struct output *output, const char *format, ...);
void output_flush(struct output *output);
