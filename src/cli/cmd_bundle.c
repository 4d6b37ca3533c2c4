/* SPDX-License-Identifier: Apache-2.0 */
/* cmd_bundle: the command that writes one archive for a vendor's support ticket. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "cmdline/agent_client.h"
#include "cmdline/command.h"
#include "read/kernel/log.h"
#include "show/history.h"
#include "show/settings.h"

enum {
    KERNEL_LOG_MAX = 16 << 20,
    BLOCK = 512, /* of a tar file */
};

static int write_report(FILE *out, const struct run_config *config, struct error *err)
{
    return show_this_node(out, config, FORMAT_JSON, err);
}

static int write_explanation(FILE *out, const struct run_config *config, struct error *err)
{
    json_auto_t *explanation = NULL;
    int rc = ask_explanation(config, NULL, &explanation, err);
    if (rc == 0)
        show_explanation(out, explanation);
    return rc;
}

static int write_history(FILE *out, const struct run_config *config, struct error *err)
{
    json_auto_t *request = json_pack("{ss}", "command", "history"), *answer = NULL;
    int rc = ask(config, request, &answer, err);
    const json_t *events = json_object_get(answer, "events");
    for (size_t i = 0; i < json_array_size(events); i++) {
        json_dumpf(json_array_get(events, i), out, 0);
        fputc('\n', out);
    }
    return rc;
}

static int write_kernel_log(FILE *out, const struct run_config *config, struct error *err)
{
    return log_copy(run_config_text(config, SETTING_KERNEL_LOG), KERNEL_LOG_MAX, out, err);
}

/* URLs are hidden: one may hold a password, and a vendor does not need them. */
static int write_settings(FILE *out, const struct run_config *config, struct error *err UNUSED)
{
    AUTO(settings_clear) struct settings shown = {json_deep_copy(config->settings.entries)};
    for (const struct setting *setting = settings_table; setting->key; setting++)
        if (setting->type == TYPE_URL)
            json_string_set(settings_value(&shown, setting), URL_WITHHELD);
    show_settings(out, &shown);
    return 0;
}

static void put_file(FILE *out, const struct run_config *config, const char *file)
{
    AUTO_FREE char *path = xasprintf("%s/%s", run_config_text(config, SETTING_ROOT), file);
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    struct error ignored;
    if (file_read(path, 4096, &text, &length, &ignored) == 0)
        fprintf(out, "\n/%s:\n%s", file, text);
}

static int write_system(FILE *out, const struct run_config *config, struct error *err UNUSED)
{
    static const char *const files[] = {
        "proc/uptime",
        "proc/sys/kernel/random/boot_id",
        "sys/class/dmi/id/sys_vendor",
        "sys/class/dmi/id/product_name",
        "sys/class/dmi/id/product_serial",
        "sys/class/dmi/id/bios_version",
        "etc/os-release",
    };
    struct utsname system = {0};
    uname(&system);
    fprintf(out, "sickbay %s\n%s %s %s %s\n", SICKBAY_VERSION, system.sysname, system.release,
            system.version, system.machine);

    FOR_EACH_GPU_VENDOR (vendor)
        put_file(out, config, vendor->version_file);
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        put_file(out, config, files[i]);
    return 0;
}

static const struct {
    const char *name;
    int (*write)(FILE *out, const struct run_config *config, struct error *err);
} members[] = {
    {"sickbay/report.json", write_report},     {"sickbay/explain.txt", write_explanation},
    {"sickbay/history.jsonl", write_history},  {"sickbay/kernel.log", write_kernel_log},
    {"sickbay/settings.yaml", write_settings}, {"sickbay/system.txt", write_system},
};

/* POSIX ustar. Numbers are octal text. */
struct tar_header {
    char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8];
    char type, link[100], magic[6], version[2], rest[247];
};
_Static_assert(sizeof(struct tar_header) == BLOCK, "a header is one block");

static const char zeros[2 * BLOCK];

/* `name` must be under 100 bytes. A failure shows when the archive is closed. */
static void archive_add(gzFile archive, const char *name, struct span content)
{
    struct tar_header header = {.mode = "0000644",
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

    gzfwrite(&header, 1, sizeof header, archive);
    gzfwrite(content.at, 1, span_len(content), archive);
    gzfwrite(zeros, 1, -span_len(content) % BLOCK, archive);
}

/* A member that cannot be read is replaced by a file that gives the cause. */
static void add_member(gzFile archive, size_t index, const struct run_config *config)
{
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    FILE *out = xcheck(open_memstream(&text, &length));
    struct error err;
    int rc = members[index].write(out, config, &err);
    fclose(out);

    if (rc >= 0) {
        archive_add(archive, members[index].name, (struct span){text, text + length});
        return;
    }
    AUTO_FREE char *name = xasprintf("%s.missing", members[index].name);
    archive_add(archive, name, span_of(err.text));
    error_prefix(&err, "left out %s", members[index].name);
    print_failure(&err);
}

/* `path` must not exist yet; "-" is standard output. Removes the file if any write fails. */
static int write_archive(const char *path, const struct run_config *config, struct error *err)
{
    bool piped = strcmp(path, "-") == 0;
    int fd = piped ? dup(STDOUT_FILENO) : open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(err, -errno, "cannot create %s", path);
    gzFile archive = xcheck(gzdopen(fd, "w"));
    for (size_t i = 0; i < ARRAY_LEN(members); i++)
        add_member(archive, i, config);

    bool whole = gzfwrite(zeros, 1, sizeof zeros, archive) == sizeof zeros;
    if (gzclose(archive) == Z_OK && whole)
        return 0;
    int rc = error_system(err, -errno, "cannot write %s", path);
    if (!piped)
        unlink(path);
    return rc;
}

static int run_bundle(const struct call *call)
{
    AUTO_FREE char *default_name = xasprintf("sickbay-%.100s-%s.tar.gz", call->config->node,
                                             clock_format(clock_wall_ms()).text);
    for (char *at = default_name; *at; at++)
        if (!is_letter(*at) && !is_digit(*at) && *at != '.')
            *at = '-';
    const char *path = call->count ? call->operands[0] : default_name;
    bool piped = strcmp(path, "-") == 0;
    if (piped && isatty(STDOUT_FILENO))
        return fail_with(call->options, "cannot write an archive to a terminal; name a file");

    struct error err;
    if (write_archive(path, call->config, &err) < 0)
        return fail(call->options, &err);

    error_write(&err, "%s", path);
    if (!piped)
        puts(error_printable(&err).text);
    return EXIT_OK;
}

const struct command bundle_command = {
    .name = "bundle",
    .operands = "[FILE]",
    .group = GROUP_DIAGNOSE,
    .summary = "collect the report and logs in one file for a support ticket",
    .help = "Writes a new .tar.gz file and prints its name. It holds the report, its\n"
            "explanation, the history, the kernel log and the settings. The log names hosts\n"
            "and processes, so read it before you send it.",
    .examples = {"sudo sickbay bundle ticket.tar.gz"},
    .options = CONFIG_OPTIONS,
    .operands_max = 1,
    .run = run_bundle,
};
