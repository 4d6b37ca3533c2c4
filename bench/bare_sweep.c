/* SPDX-License-Identifier: Apache-2.0 */
/* bare_sweep: reads the same files as `sickbay jobs` for each sleeping process, and parses none. */
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static void read_all(const char *const *names)
{
    static char bytes[65536];
    DIR *proc = opendir("/proc");
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        for (const char *const *name = names; *name && isdigit(entry->d_name[0]); name++) {
            char path[300];
            snprintf(path, sizeof path, "%s/%s", entry->d_name, *name);
            int fd = openat(dirfd(proc), path, O_RDONLY | O_CLOEXEC);
            if (fd >= 0 && read(fd, bytes, sizeof bytes) < 0)
                bytes[0] = '\0';
            if (fd >= 0)
                close(fd);
        }
    }
    if (proc)
        closedir(proc);
}

int main(void)
{
    read_all((const char *const[]){"stat", "schedstat", "wchan", "io", NULL});
    read_all((const char *const[]){"stat", "schedstat", "wchan", "io", "status", "cgroup",
                                   "environ", NULL});
    return 0;
}
