/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/own_reasons.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "base/mem.h"

/* Each is a pattern for fnmatch(), but a * matches no space, so that words which a person has added
 * do not match. The first row that matches counts. */
static const struct {
    const char *pattern;
    bool is_gpu_count;
} replacing[] = {
    /* slurmctld, from 23.02.7, when slurmd registers with too little. It joins several by ", ". */
    {"gres/gpu count reported lower than configured (* < *)", true},
    {"gres/gpu count changed and jobs are using them (* != *)", true},
    {"gres/gpu count too low (* < *)", true},
    {"gpu:* count too low (* < *)", true},
    {"gres/* count reported lower than configured (* < *)"},
    {"gres/* count changed and jobs are using them (* != *)"},
    {"*[:/]* count too low (* < *)"},
    {"gres/* type changed and jobs are using them"},
    {"* type (*) reported but not configured"},
    {"Could not unpack gres data"},
    {"Low socket\\*core\\*thread count"},
    {"Low CPUs"},
    {"Low RealMemory (reported:* < *% of configured:*)"},
    {"Low TmpDisk"},
    {"CoreSpec differ"},
    {"RestrictedCoresPerGPU=* but no gpus on node *"},
    {"RestrictedCoresPerGPU=* but the gpus given don't have any topology on node *."},
    {"RestrictedCoresPerGPU: We can't restrict * core(s) per gpu. GPU * doesn't have access to "
     "that many unique cores (*)."},
    {"Reported active features (*) are not a superset of currently active changeable features (*)"},
    {"Failed to parse dynamic_conf nodeline"},
    {"Failed to set topology '*'"},

    /* slurmd and slurmstepd. */
    {"Kill task failed"},
    {"Kill task failed (JobId=* StepId=*)"},
    {"Job step not running"},
    {"Job step not running (JobId=* StepId=*)"},
    {"SlurmdSpoolDir is full"},
    {"switch_g_job_postfini failed"},
};

static const char *const appended[] = {
    " : Not responding",   " : ResumeTimeout reached", " : reboot issued",
    " : reboot timed out", " : reboot complete",
};

const char *own_reason_appended(const char *reason)
{
    const char *first = reason + strlen(reason);
    for (size_t i = 0; i < ARRAY_LEN(appended);) {
        size_t length = strlen(appended[i]);
        bool ends =
            (size_t)(first - reason) >= length && memcmp(first - length, appended[i], length) == 0;
        first -= ends ? length : 0;
        i = ends ? 0 : i + 1;
    }
    return first;
}

static size_t count_spaces(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += *text == ' ';
    return count;
}

static enum own_reason find_part(struct span part)
{
    AUTO_FREE char *text = xasprintf("%.*s", SPAN_ARGS(part));
    for (size_t i = 0; i < ARRAY_LEN(replacing); i++)
        if (count_spaces(replacing[i].pattern) == count_spaces(text) &&
            fnmatch(replacing[i].pattern, text, 0) == 0)
            return replacing[i].is_gpu_count ? OWN_REASON_GPU_COUNT : OWN_REASON_OTHER;
    return OWN_REASON_NONE;
}

enum own_reason own_reason_find(const char *reason)
{
    enum own_reason found = OWN_REASON_NONE;
    for (struct span rest = {reason, own_reason_appended(reason)}; !span_empty(rest);) {
        struct span part = {rest.at, span_find(rest, ", ") ?: rest.end};
        enum own_reason kind = find_part(part);
        if (!kind)
            return OWN_REASON_NONE;
        found = MAX(found, kind);
        rest.at = part.end;
        span_take(&rest, ", ");
    }
    return found;
}
