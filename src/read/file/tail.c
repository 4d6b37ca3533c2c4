/* SPDX-License-Identifier: Apache-2.0 */
#include "read/file/tail.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

/* A compressor may keep only the whole seconds of a file's time. */
#define TIME_SLACK_NS INT64_C(1000000000)

enum {
    NUMBER_DIGITS_MAX = 3, /* a longer number in a file's name is a date */
    OPEN_FLAGS = O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY,
};

/* A file that the log has been rotated into, such as "messages.1" or "messages-20260702.gz". */
struct rotated_file {
    char *path;
    uint64_t inode;
    int64_t modified_ns;
    uint64_t age; /* the number in a name that has one rather than a date; higher is older */
    bool numbered, compressed;
};

struct rotation {
    struct rotated_file *files; /* oldest first, without the log itself */
    size_t count;
};

static int64_t modified_ns(const struct stat *status)
{
    return status->st_mtim.tv_sec * INT64_C(1000000000) + status->st_mtim.tv_nsec;
}

/* Reads what follows the log's own name. Returns the length of its number or date, or 0. */
static size_t parse_suffix(const char *suffix, struct rotated_file *file)
{
    static const char *const compressors[] = {".gz", ".xz", ".zst", ".bz2", ".lz4", NULL};
    if (!*suffix || !strchr("._-", suffix[0]) || !is_digit(suffix[1]))
        return 0;
    size_t length = 1 + strspn(suffix + 1, "0123456789_-T:");
    file->compressed = text_index(compressors, suffix + length) >= 0;
    file->numbered = length - 1 <= NUMBER_DIGITS_MAX;
    if (file->numbered && !span_to_number((struct span){suffix + 1, suffix + length}, &file->age))
        return 0;
    return file->compressed || !suffix[length] ? length : 0;
}

/* logrotate requires dates that sort as text. */
static int compare_files(const void *left, const void *right)
{
    const struct rotated_file *a = left, *b = right;
    if (a->numbered != b->numbered)
        return b->numbered - a->numbered;
    return a->numbered ? (int)b->age - (int)a->age : strcmp(a->path, b->path);
}

static void add_file(struct rotation *rotation, const char *log, const char *suffix,
                     int64_t since_ns)
{
    struct rotated_file file = {0};
    size_t length = parse_suffix(suffix, &file);
    if (!length)
        return;
    AUTO_FREE char *path = xasprintf("%s%s", log, suffix);
    AUTO_FREE char *plain = xasprintf("%s%.*s", log, (int)length, suffix);
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
        modified_ns(&status) < since_ns - TIME_SLACK_NS)
        return;
    if (file.compressed && access(plain, F_OK) == 0) /* it is being compressed now */
        return;

    file.path = STEAL(path);
    file.inode = status.st_ino;
    file.modified_ns = modified_ns(&status);
    rotation->files = xgrow(rotation->files, rotation->count, sizeof file);
    rotation->files[rotation->count++] = file;
}

/* Leaves out the files that were last written well before `since_ns`. */
static struct rotation rotation_list(const char *log, int64_t since_ns)
{
    const char *name = strrchr(log, '/') ? strrchr(log, '/') + 1 : log;
    AUTO_FREE char *folder = xasprintf("%.*s.", (int)(name - log), log);
    AUTO(file_close_directory) DIR *directory = file_open_directory(AT_FDCWD, folder);
    struct rotation rotation = {0};

    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        if (span_starts(span_of(entry->d_name), name))
            add_file(&rotation, log, entry->d_name + strlen(name), since_ns);
    if (rotation.count)
        qsort(rotation.files, rotation.count, sizeof *rotation.files, compare_files);
    return rotation;
}

static void rotation_clear(struct rotation *rotation)
{
    for (size_t i = 0; i < rotation->count; i++)
        free(rotation->files[i].path);
    free(rotation->files);
    *rotation = (struct rotation){0};
}

/* These two return rotation->count if there is none. */
static size_t find_inode(const struct rotation *rotation, uint64_t inode)
{
    for (size_t i = rotation->count; i-- > 0;)
        if (rotation->files[i].inode == inode)
            return i;
    return rotation->count;
}

static size_t find_newer(const struct rotation *rotation, int64_t time_ns)
{
    size_t i = time_ns ? 0 : rotation->count;
    while (i < rotation->count && rotation->files[i].modified_ns <= time_ns)
        i++;
    return i;
}

/* Hashes the last bytes before `offset`, which the caller has read into memory up to `end`. */
static uint64_t hash_of(const char *end, uint64_t offset)
{
    size_t length = MIN(offset, TAIL_HASHED_LENGTH);
    return span_hash((struct span){end - length, end}) >> 1; /* JSON integers are signed */
}

/* `gzip`, if not NULL, is read instead of `fd`. Returns 0 if the file is too short. */
static uint64_t hash_before(int fd, gzFile gzip, uint64_t offset)
{
    char bytes[TAIL_HASHED_LENGTH];
    size_t length = MIN(offset, sizeof bytes);
    off_t start = (off_t)(offset - length);
    ssize_t got = !gzip                               ? pread(fd, bytes, length, start)
                  : gzseek(gzip, start, SEEK_SET) < 0 ? -1
                                                      : gzread(gzip, bytes, (unsigned)length);
    return got == (ssize_t)length ? hash_of(bytes + length, offset) : 0;
}

/* Whether the file at `path`, gzip or not, has the same bytes before the place as we have read. */
static bool holds_place(const char *path, const struct tail_place *place)
{
    int fd = place->offset && place->hash ? open(path, OPEN_FLAGS) : -1;
    if (fd < 0)
        return false;
    gzFile file = xcheck(gzdopen(fd, "r"));
    gzdirect(file); /* which lets it seek in a plain file, rather than read through it */
    bool holds = hash_before(fd, file, place->offset) == place->hash;
    gzclose(file);
    return holds;
}

void tail_close(struct tail *tail)
{
    if (tail->gzip)
        gzclose(STEAL(tail->gzip));
    else
        auto_close(&tail->fd);
    tail->fd = -1;
    tail->final_size = 0;
}

static int open_log(struct tail *tail, struct error *err)
{
    const char *path = tail->path;
    struct stat status;
    char start[2] = "";
    int rc = 0;

    tail_close(tail);
    tail->fd = open(path, OPEN_FLAGS);
    if (tail->fd < 0 || fstat(tail->fd, &status) < 0)
        rc = error_system(err, -errno, "cannot open %s", path);
    else if (!S_ISREG(status.st_mode))
        rc = error_set(err, -EINVAL, "%s is neither a file nor the kernel's log device", path);
    else if (pread(tail->fd, start, sizeof start, 0) > 0 &&
             (start[0] == '\x1f' || start[0] == '\177'))
        rc = error_set(err, -EILSEQ, "%s is binary, and cannot be followed", path);
    if (rc < 0) {
        tail_close(tail);
        return rc;
    }

    inotify_add_watch(tail->watcher, path, IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF);
    tail->in_rotated = false;
    tail->place.inode = status.st_ino;
    tail->place.modified_ns = MAX(tail->place.modified_ns, modified_ns(&status));
    tail->backlog = (uint64_t)status.st_size - MIN(tail->place.offset, (uint64_t)status.st_size);
    return 0;
}

/* Of the compressed forms, only gzip can be read. */
static bool open_rotated(struct tail *tail, const struct rotated_file *file)
{
    tail_close(tail);
    tail->fd = open(file->path, OPEN_FLAGS);
    if (tail->fd >= 0 && file->compressed) {
        tail->gzip = xcheck(gzdopen(tail->fd, "r"));
        if (gzdirect(tail->gzip))
            tail_close(tail);
    }
    if (tail->fd < 0)
        return false;

    inotify_add_watch(tail->watcher, file->path, IN_MODIFY);
    tail->in_rotated = true;
    tail->place.inode = file->inode;
    tail->place.modified_ns = file->modified_ns;
    tail->backlog = 1;
    return true;
}

/* Goes to the start of the first rotated file from `index` on that can be read, or of the log. */
static int start_next(struct tail *tail, const struct rotation *rotation, size_t index,
                      struct error *err)
{
    tail->place = (struct tail_place){.modified_ns = tail->place.modified_ns};
    for (; index < rotation->count; index++) {
        if (open_rotated(tail, &rotation->files[index]))
            return 0;
        tail->lost = true;
    }
    return open_log(tail, err);
}

/* Whether the log's path leads to a different file from the one that the place is in. */
static bool is_replaced(const struct tail *tail)
{
    struct stat log;
    return tail->place.inode && (stat(tail->path, &log) < 0 || log.st_ino != tail->place.inode);
}

/* Opens whichever file the place is in now: the log, or one that rotation renamed it or copied it
 * to. If none has it, lines are lost, and it goes on with what was written later. */
static int find_place(struct tail *tail, struct error *err)
{
    const struct tail_place *place = &tail->place;
    AUTO(rotation_clear) struct rotation rotation = rotation_list(tail->path, place->modified_ns);
    size_t renamed = find_inode(&rotation, place->inode);

    if (renamed < rotation.count && holds_place(rotation.files[renamed].path, place) &&
        open_rotated(tail, &rotation.files[renamed]))
        return 0;
    if (holds_place(tail->path, place))
        return open_log(tail, err);
    for (size_t i = rotation.count; i-- > 0;)
        if (holds_place(rotation.files[i].path, place) && open_rotated(tail, &rotation.files[i]))
            return 0;

    /* The log may be unreadable only for a while, and still contain the place. */
    if (place->offset && faccessat(AT_FDCWD, tail->path, R_OK, AT_EACCESS) < 0)
        return error_system(err, -errno, "cannot open %s", tail->path);
    size_t newer = find_newer(&rotation, place->modified_ns);
    tail->lost |= place->offset > 0 || (!rotation.count && is_replaced(tail));
    return start_next(tail, &rotation, place->offset ? newer : MIN(newer, renamed), err);
}

static int resume(struct tail *tail, struct error *err)
{
    AUTO_FREE char *folder = xstrdup(tail->path);
    inotify_add_watch(tail->watcher, dirname(folder), IN_CREATE | IN_MOVED_TO);
    return find_place(tail, err);
}

/* Whether the file at `path` is a copy of the open file. The copy may be unfinished. */
static bool is_copy(const struct tail *tail, const char *path)
{
    AUTO_CLOSE int fd = open(path, OPEN_FLAGS);
    off_t size = lseek(fd, 0, SEEK_END);
    bool is_prefix = !tail->gzip && size >= 0 && (uint64_t)size < tail->place.offset &&
                     hash_before(fd, NULL, size) == hash_before(tail->fd, NULL, size);
    return is_prefix || holds_place(path, &tail->place);
}

/* The rotated file that comes after the open one, whose status is given; or rotation->count. */
static size_t find_next(const struct tail *tail, const struct rotation *rotation,
                        const struct stat *status)
{
    size_t own = find_inode(rotation, status->st_ino);
    if (own < rotation->count)
        return own + 1;

    /* It may have been copied or compressed into a newer file, which must not be read as well. */
    size_t newer = find_newer(rotation, modified_ns(status));
    return newer + (newer < rotation->count && is_copy(tail, rotation->files[newer].path));
}

/* At the end of the open file. Returns 1 if there may be more to read, in it or in another. */
static int follow_rotation(struct tail *tail, struct error *err)
{
    struct stat log, old;
    if (stat(tail->path, &log) < 0 || fstat(tail->fd, &old) < 0)
        return error_system(err, -errno, "cannot open %s", tail->path);
    bool is_empty = S_ISREG(log.st_mode) && log.st_size == 0;
    if (log.st_ino == old.st_ino || (is_empty && log.st_ino == tail->empty_inode))
        return 0;
    if (!tail->gzip && old.st_size != tail->final_size) { /* it may have grown since our read */
        tail->final_size = old.st_size;
        return 1;
    }

    AUTO(rotation_clear) struct rotation rotation = rotation_list(tail->path, modified_ns(&old));
    size_t next = find_next(tail, &rotation, &old);

    /* The writer keeps using the old file until it gets a signal to open the new one. */
    if (is_empty && next == rotation.count && !tail->gzip) {
        inotify_add_watch(tail->watcher, tail->path, IN_MODIFY);
        tail->empty_inode = log.st_ino;
        return 0;
    }
    bool replaced_by_copy = old.st_nlink == 0 && holds_place(tail->path, &tail->place);
    int damage = Z_OK;
    if (tail->gzip)
        gzerror(tail->gzip, &damage);
    tail->lost |= damage != Z_OK || (!replaced_by_copy && !span_empty(tail->unfinished));
    tail->empty_inode = 0;
    int rc = replaced_by_copy ? open_log(tail, err) : start_next(tail, &rotation, next, err);
    return rc < 0 ? rc : 1;
}

static void advance(struct tail *tail, struct span taken, bool dropping)
{
    struct tail_place *place = &tail->place;
    struct stat status;
    if (!tail->in_rotated)
        tail->backlog -= MIN(tail->backlog, span_len(taken));
    place->offset += span_len(taken);
    /* If it was truncated since the read, its new time would make the copy look too old. */
    if (fstat(tail->fd, &status) == 0 && (tail->gzip || (uint64_t)status.st_size >= place->offset))
        place->modified_ns = modified_ns(&status);
    place->hash = tail->gzip && span_len(taken) < TAIL_HASHED_LENGTH
                      ? hash_before(tail->fd, tail->gzip, place->offset)
                      : hash_of(taken.end, place->offset);
    place->dropping = dropping;
}

void tail_pass_unfinished(struct tail *tail)
{
    advance(tail, tail->unfinished, true);
    tail->unfinished.end = tail->unfinished.at;
}

/* Stops at the end of a line if it can, because seeking back decompresses the file from its
 * start. */
static ssize_t read_compressed(struct tail *tail, char *data)
{
    const ssize_t size = LINE_LENGTH_MAX;
    off_t start = (off_t)tail->place.offset;
    if (gzseek(tail->gzip, start, SEEK_SET) < 0)
        return 0;
    ssize_t length = gzread(tail->gzip, data, (unsigned)size / 2);
    if (length <= 0)
        return 0; /* follow_rotation() checks for damage */
    for (int c; length < size && data[length - 1] != '\n' && (c = gzgetc(tail->gzip)) >= 0;)
        data[length++] = (char)c;
    return length;
}

/* Returns the length that it read into `data`, or a negative errno: -ESTALE if the file has been
 * truncated or rewritten. The same call reads the hashed bytes, into the room before `data`, so
 * that advance() need not read a file that may have changed since. */
static ssize_t read_block(struct tail *tail, char *data)
{
    if (tail->gzip)
        return read_compressed(tail, data);
    const struct tail_place *place = &tail->place;
    ssize_t before = (ssize_t)MIN(place->offset, TAIL_HASHED_LENGTH);
    ssize_t length = pread(tail->fd, data - before, (size_t)before + LINE_LENGTH_MAX,
                           (off_t)place->offset - before);
    if (length < 0)
        return -errno;
    bool is_intact = !before || (length >= before && hash_of(data, place->offset) == place->hash);
    return is_intact ? length - before : -ESTALE;
}

static int read_lines(struct tail *tail, struct span *lines, struct error *err)
{
    char *data = tail->block + TAIL_HASHED_LENGTH;
    tail->unfinished.end = tail->unfinished.at;
    ssize_t length = read_block(tail, data);
    if (length == -ESTALE) {
        int rc = find_place(tail, err);
        if (rc < 0)
            return rc;
        length = read_block(tail, data);
    }
    if (length < 0)
        return error_system(err, (int)length, "cannot read %s", tail->path);

    const char *last = memrchr(data, '\n', (size_t)length);
    bool dropping = tail->place.dropping;
    *lines = (struct span){data, last ? last + 1 : data + length};
    if (!last && length < LINE_LENGTH_MAX) {
        if (!dropping)
            tail->unfinished = *lines;
        return 0;
    }

    bool is_hole = lines->end[-1] == '\0'; /* left when an open file is truncated */
    advance(tail, *lines, !last && !is_hole);
    if (dropping)
        span_take_field(lines, '\n');
    char *start = data + (lines->at - data);
    lines->end = start + lines_normalize(start, span_len(*lines));
    return 1;
}

int tail_next(struct tail *tail, struct span *lines, struct error *err)
{
    int rc = tail->fd < 0 ? resume(tail, err) : 0;
    if (rc == 0)
        rc = read_lines(tail, lines, err);
    while (rc == 0 && (rc = follow_rotation(tail, err)) > 0)
        rc = read_lines(tail, lines, err);
    return rc;
}
