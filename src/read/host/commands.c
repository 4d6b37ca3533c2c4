/* SPDX-License-Identifier: Apache-2.0 */
#include "read/host/commands.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json_path.h"
#include "base/program.h"
#include "base/text.h"
#include "config/expected.h"

static void note_result(const json_t *entry, const struct program_result *result,
                        struct host_item *item)
{
    int status = result->status;
    const json_t *patterns = json_path_at(entry, "output");
    struct span output = {result->output, result->output + result->length}, rest = output;
    while (span_take(&rest, "\n"))
        continue;
    text_clean(item->detail, sizeof item->detail, span_trim(span_take_field(&rest, '\n')));
    if (WIFSIGNALED(status))
        text_format(item->detail, sizeof item->detail, "it was ended by signal %d",
                    WTERMSIG(status));
    else
        host_item_set(item, VALUE_CODE, WEXITSTATUS(status));
    host_source_note_unmatched(item, patterns, output);
    atomic_thread_fence(memory_order_release);
    item->state = WIFSIGNALED(status) ? ITEM_FAILED : ITEM_READ;
}

void command_run(const json_t *entry, const char *node, struct host_item *item)
{
    json_auto_t *words = json_pack("[ssss]", "/bin/sh", "-c", json_path_text(entry, "run"), "sh");
    json_auto_t *environment = json_pack("[sss+]", SHELL_PATH, "LC_ALL=C", "SICKBAY_NODE=", node);
    struct child_guard guard = {0};
    struct program program = {words, environment, command_timeout_ms(entry), .guard = &guard,
                              .keep = PROGRAM_KEEP_START};
    AUTO(program_result_clear) struct program_result result = {0};

    prctl(PR_SET_PDEATHSIG, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* so that we can wait for the whole process group */
    int rc = chdir("/") < 0 ? -errno : program_execute(&program, &result);
    if (rc == 0) {
        note_result(entry, &result, item);
    } else if (rc != -ETIMEDOUT) {
        text_format(item->detail, sizeof item->detail, "cannot run it: %s", strerror(-rc));
        item->state = ITEM_FAILED;
    }
    while (guard.pid && waitpid(guard.pid, NULL, 0) > 0)
        continue;
}
