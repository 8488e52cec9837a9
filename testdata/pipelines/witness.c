// Preloaded into every process of a pipeline: notes the name that it was called by, and its file.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((constructor)) static void note(void) {
  char file[4096] = {0};
  int log = open(LOG, O_WRONLY | O_APPEND | O_CREAT, 0600);
  if (readlink("/proc/self/exe", file, sizeof file - 1) > 0)
    dprintf(log, "%s %s\n", program_invocation_short_name, file);
  close(log);
}
