/* SPDX-License-Identifier: Apache-2.0 */
#include "fuzz.h"

#include <ftw.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dcgm/lint.h"
#include "judge/checkpoint.h"
#include "show/report.h"

static char *folder;
static struct run_config config;

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
    text_init();
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    fuzz((struct span){(const char *)bytes, (const char *)bytes + length});
    return 0;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                        struct FTW *place UNUSED)
{
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_folder(void)
{
    if (!folder) {
        folder = xcheck(mkdtemp(xstrdup(P_tmpdir "/sickbay-fuzz-XXXXXX")));
        atexit(remove_folder);
    }
    return folder;
}

const struct run_config *fuzz_config(void)
{
    if (config.settings.entries)
        return &config;
    settings_init(&config.settings);
    settings_set(&config.settings, SETTING_NODE, json_string("n1"));
    settings_set(&config.settings, SETTING_ROOT, json_string(fuzz_folder()));
    settings_set(&config.settings, SETTING_SLURM_BIN_DIR, json_string(fuzz_folder()));
    settings_set(&config.settings, SETTING_KERNEL_LOG, json_sprintf("%s/kmsg", fuzz_folder()));
    int rc = run_config_complete(&config, &(struct error){""});
    assert(rc == 0);
    return &config;
}

const char *fuzz_file(struct span text)
{
    static char path[32];
    static int fd = -1;
    if (fd < 0) {
        fd = memfd_create("input", MFD_CLOEXEC);
        text_format(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    bool written = pwrite(fd, text.at, span_len(text), 0) == (ssize_t)span_len(text) &&
                   ftruncate(fd, (off_t)span_len(text)) == 0;
    assert(written);
    return path;
}

char *fuzz_copy(struct span text, size_t slack)
{
    size_t size = span_len(text) + slack;
    return memcpy(xcalloc(size ? size : 1, 1), text.at, span_len(text));
}

char *fuzz_string(struct span text)
{
    return xcheck(strndup(text.at, span_len(text)));
}

void fuzz_lint(const char *name, struct span text)
{
    if (!span_find(text, "DCGM"))
        return;
    struct exporter_plan plan = {PROFILE_NONE, .release = RELEASE_OF_AKS};
    AUTO(lint_clear) struct lint lint = lint_file(&plan, name, text);
    assert(!lint.errors || json_array_size(lint.problems));
}

FILE *capture_begin(struct capture *capture)
{
    return capture->out = xcheck(open_memstream(&capture->text, &capture->length));
}

struct span capture_text(struct capture *capture)
{
    fflush(capture->out);
    return (struct span){capture->text, capture->text + capture->length};
}

void capture_clear(struct capture *capture)
{
    if (capture->out)
        fclose(capture->out);
    free(capture->text);
}

void assert_json(struct span text)
{
    json_auto_t *parsed = json_loadb(text.at, span_len(text), 0, NULL);
    assert(parsed);
}

/* No coverage instrumentation: this loop would slow the fuzzer, and give it no useful feedback. */
#ifdef __clang__
__attribute__((no_sanitize("coverage")))
#endif
void assert_printable(struct span text)
{
    for (const char *at = text.at; at < text.end; at++)
        assert(*at == '\n' || ((unsigned char)*at >= ' ' && *at != '\177'));
}

void assert_state_valid(const struct node_state *state)
{
    json_auto_t *saved = checkpoint_save(state);
    struct node_state *restored = NULL;
    int rc = checkpoint_load(saved, &restored, &(struct error){""});
    assert(rc == 0);
    json_auto_t *again = checkpoint_save(restored);
    assert(json_equal(saved, again));
    node_state_free(restored);
}

void assert_node_set_valid(struct node_set *node_set)
{
    struct report report = node_set_report(node_set, FUZZ_NOW_MS);
    for (enum report_format format = 0; format < FORMAT_COLOUR; format++) {
        AUTO_FREE char *text = report_render(&report, format);
        (format == FORMAT_JSON ? assert_json : assert_printable)(span_of(text));
    }
    size_t position = 0;
    for (const struct node_state *state; (state = map_next(&node_set->nodes, &position));)
        assert_state_valid(state);
}
