// Naming and writing the files, by the rules in docs/configuration.md. Devctl has filled in the rank already.
#include "output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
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

// inherited gives the descriptor by which the process was handed a file to write, or -1. Such a file holds the output
// of others too, as that behind /dev/stderr does.
static int inherited(const struct stat *file) {
	int found = -1;
	DIR *descriptors = opendir("/dev/fd");
	for (const struct dirent *entry; descriptors && found < 0 && (entry = readdir(descriptors));) {
		const int number = entry->d_name[0] == '.' ? -1 : atoi(entry->d_name);
		struct stat status;
		if (fstat(number, &status) == 0 && status.st_dev == file->st_dev && status.st_ino == file->st_ino &&
			!(fcntl(number, F_GETFD) & FD_CLOEXEC) && (fcntl(number, F_GETFL) & O_ACCMODE) != O_RDONLY)
			found = number;
	}
	if (descriptors) closedir(descriptors);
	return found;
}

// open_stream opens a file that is only added to, and that has one name for all its writers. It gives false for any
// other kind.
static bool open_stream(struct output *output, const char *name) {
	struct stat status;
	if (stat(name, &status) != 0) return false;
	const int shared = inherited(&status);
	if (shared < 0 && !S_ISCHR(status.st_mode)) return false;
	output->file = shared < 0 ? open(name, O_WRONLY | O_CLOEXEC) : fcntl(shared, F_DUPFD_CLOEXEC, 0);
	output->ending = NULL;
	return true;
}

// open_file never waits for a pipe's reader. If there is none yet, the process stands in as one. It does not otherwise,
// since its writes would then wait for ever once the true reader had gone.
static int open_file(const char *name) {
	const int file = open(name, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);
	if (file < 0) return errno == ENXIO ? open(name, O_RDWR | O_CLOEXEC) : -1;
	fcntl(file, F_SETFL, 0);
	return file;
}

// open_alone empties the file, under the first name that no other process has. A pipe is just opened.
static void open_alone(struct output *output, char name[PATH_MAX], struct file_setting wanted, const char *device,
	const char *suffix) {
	for (int number = 1; number <= MAX_WRITERS; number++) {
		fill_in_name(name, wanted.pattern, device, suffix, number);
		struct stat status;
		output->file = open_file(name);
		if (output->file < 0 || fstat(output->file, &status) != 0) return;
		if (!S_ISREG(status.st_mode)) {
			output->ending = NULL;
			return;
		}
		if (claim(output->file, wanted.since, &status)) {
			if (ftruncate(output->file, 0) != 0) output->file = -1;
			else if (number > 1) say("another process has taken the name, so this one writes %s", name);
			return;
		}
		close(output->file);
	}
	output->file = -1;
	errno = EBUSY;
}

void output_open(struct output *output, struct file_setting wanted, const char *device, const char *suffix) {
	output->tried = true;
	char name[PATH_MAX];
	fill_in_name(name, wanted.pattern, device, "", 1);
	if (!open_stream(output, name)) open_alone(output, name, wanted, device, suffix);
	struct stat status;
	if (output->file < 0 || fstat(output->file, &status) != 0) return say("cannot write %s: %s", name, strerror(errno));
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

// write_whole gives 0 or an errno. It runs on the program's threads, under locks. So it cannot be cancelled, and it
// takes the fatal signal that comes with a closed pipe or with the limit on a file's size.
static int write_whole(int file, const char *text, size_t length) {
	sigset_t fatal, mask;
	sigemptyset(&fatal);
	sigaddset(&fatal, SIGPIPE);
	sigaddset(&fatal, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &fatal, &mask);
	int cancellation, failure = 0;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	for (size_t done = 0; !failure && done < length;) {
		const ssize_t written = write(file, text + done, length - done);
		if (written >= 0) done += written;
		else if (errno != EINTR) failure = errno;
	}
	if (failure == EPIPE || failure == EFBIG) sigtimedwait(&fatal, NULL, &(struct timespec){0});
	pthread_setcancelstate(cancellation, NULL);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	return failure;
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
	const int failure = write_whole(output->file, output->text, length);
	if (failure) return fail(output, strerror(failure));
	if (ending) lseek(output->file, -ending, SEEK_CUR);
}
