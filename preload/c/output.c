// Naming and writing the files, by the rules in docs/configuration.md. Devctl has filled in the rank already.
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_WRITERS = 10000 };

static void fail(struct output *output, const char *reason) {
	say("cannot write %s: %s", output->path, reason);
	output->open = false;
}

static void fill_in_name(char name[PATH_MAX], const char *pattern, const char *device, const char *suffix, int number) {
	const char *extension = strrchr(pattern, '.');
	if (!extension || strchr(extension, '/')) extension = strchr(pattern, '\0');
	name[0] = name[PATH_MAX - 1] = '\0';
	FILE *text = fmemopen(name, PATH_MAX - 1, "w");
	if (!text) return;
	for (const char *at = pattern;; at++) {
		if (at == extension) fputs(suffix, text);
		if (at == extension && number > 1) fprintf(text, ".%d", number);
		if (!*at) break;
		if (strncmp(at, "{device}", strlen("{device}")) == 0) {
			fputs(device, text);
			at = strchr(at, '}');
		} else if (strncmp(at, "{pid}", strlen("{pid}")) == 0) {
			fprintf(text, "%d", getpid());
			at = strchr(at, '}');
		} else {
			fputc(*at, text);
		}
	}
	fclose(text);
}

// claim locks a file until the process ends, unless another has it or has written it since devctl started.
static bool claim(int file, uint64_t since, struct stat *status) {
	if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
	fstat(file, status);
	const uint64_t written = status->st_mtim.tv_sec * 1000000000ull + status->st_mtim.tv_nsec;
	return status->st_size == 0 || written < since;
}

void output_open(struct output *output, struct file_setting wanted, const char *device, const char *suffix) {
	output->tried = true;
	char name[PATH_MAX];
	struct stat status = {0};
	int number = 1;
	for (;; number++) {
		fill_in_name(name, wanted.pattern, device, suffix, number);
		output->file = open(name, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
		if (output->file < 0 || fstat(output->file, &status) != 0) return say("cannot write %s: %m", name);
		if (!S_ISREG(status.st_mode) || claim(output->file, wanted.since, &status)) break;
		close(output->file);
		if (number == MAX_WRITERS) return say("cannot write %s: other processes have every name", wanted.pattern);
	}
	if (!S_ISREG(status.st_mode)) output->ending = NULL;
	else if (ftruncate(output->file, 0) != 0) return say("cannot write %s: %m", name);
	if (number > 1) say("another process has taken the name, so this one writes %s", name);
	output->path = strdup(name);
	output->file_system = status.st_dev;
	output->inode = status.st_ino;
	output->open = true;
}

void output_print(struct output *output, const char *format, ...) {
	// There is always room left for the ending.
	if (output->length + 2 * LONGEST_PIECE > OUTPUT_BYTES) output_flush(output);
	if (!output->open) return;
	va_list values;
	va_start(values, format);
	const int length = vsnprintf(output->text + output->length, LONGEST_PIECE, format, values);
	va_end(values);
	if (length > 0 && length < LONGEST_PIECE) output->length += length;
}

void output_flush(struct output *output) {
	size_t length = output->length;
	output->length = 0;
	if (!output->open || !length) return;
	struct stat status;
	if (fstat(output->file, &status) != 0 || status.st_dev != output->file_system || status.st_ino != output->inode)
		return fail(output, "the program has closed it");

	const off_t ending = output->ending ? strlen(output->ending) : 0;
	if (ending) memcpy(output->text + length, output->ending, ending);
	length += ending;
	for (size_t done = 0; done < length;) {
		const ssize_t written = write(output->file, output->text + done, length - done);
		if (written < 0 && errno != EINTR) return fail(output, strerror(errno));
		if (written > 0) done += written;
	}
	if (ending) lseek(output->file, -ending, SEEK_CUR);
}
