/* SPDX-License-Identifier: Apache-2.0 */
#include "show/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    BLOCK = 512
};

/* POSIX ustar. Numbers are octal text. */
struct header {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8];
    char type, link[100], magic[6], version[2], rest[247];
};
_Static_assert(sizeof(struct header) == BLOCK, "a header is one block");

static const char zeros[2 * BLOCK];

int archive_create(const char *path, struct archive *out, struct error *err)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDOUT_FILENO)
                                    : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(err, -errno, "cannot create %s", path);
    *out = (struct archive){xcheck(gzdopen(fd, "w")), path};
    return 0;
}

void archive_add(const struct archive *archive, const char *name, struct span content)
{
    struct header header = {.mode = "0000644",
                            .uid = "0000000",
                            .gid = "0000000",
                            .type = '0',
                            .magic = "ustar",
                            .version = {'0', '0'}};
    text_copy(header.name, sizeof header.name, span_of(name));
    text_format(header.size, sizeof header.size, "%011zo", span_len(content));
    text_format(header.time, sizeof header.time, "%011llo",
                (unsigned long long)(clock_wall_ms() / SECOND_MS));

    unsigned sum = 0;
    memset(header.checksum, ' ', sizeof header.checksum);
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const unsigned char *)&header)[i];
    text_format(header.checksum, sizeof header.checksum, "%06o", sum);

    gzfwrite(&header, 1, sizeof header, archive->file);
    gzfwrite(content.at, 1, span_len(content), archive->file);
    gzfwrite(zeros, 1, -span_len(content) % BLOCK, archive->file);
}

int archive_close(const struct archive *archive, struct error *err)
{
    bool whole = gzfwrite(zeros, 1, sizeof zeros, archive->file) == sizeof zeros;
    if (gzclose(archive->file) == Z_OK && whole)
        return 0;
    int rc = error_system(err, -errno, "cannot write %s", archive->path);
    if (strcmp(archive->path, "-") != 0)
        unlink(archive->path);
    return rc;
}
