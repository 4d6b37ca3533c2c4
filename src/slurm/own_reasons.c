/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/own_reasons.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "base/mem.h"

/* Each is a pattern for fnmatch(). The first row that matches counts. */
static const struct {
    const char *pattern;
    bool is_gpu_count;
} replacing[] = {
    /* slurmctld, from 23.02.7, when slurmd registers with too little. It joins several by ", ". */
    {"gres/gpu count reported lower than configured (*[0-9])", true},
    {"gres/gpu count changed and jobs are using them (*[0-9])", true},
    {"gres/gpu count too low (*[0-9])", true},
    {"gpu:* count too low (*[0-9])", true},
    {"gres/* count reported lower than configured (*[0-9])"},
    {"gres/* count changed and jobs are using them (*[0-9])"},
    {"* count too low (*[0-9] < *[0-9])"},
    {"gres/* type changed and jobs are using them"},
    {"* type (*) reported but not configured"},
    {"Could not unpack gres data"},
    {"Low socket\\*core\\*thread count"},
    {"Low CPUs"},
    {"Low RealMemory (reported:*[0-9])"},
    {"Low TmpDisk"},
    {"CoreSpec differ"},
    {"RestrictedCoresPerGPU=* but no gpus on node *"},
    {"RestrictedCoresPerGPU=* but the gpus given don't have any topology on node *."},
    {"RestrictedCoresPerGPU: We can't restrict * unique cores (*[0-9])."},
    {"Reported active features (*) are not a superset of currently active changeable features (*)"},

    /* slurmd and slurmstepd. */
    {"Kill task failed"},
    {"Kill task failed (JobId=*)"},
    {"Job step not running"},
    {"Job step not running (JobId=*)"},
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

static enum own_reason find_part(struct span part)
{
    AUTO_FREE char *text = xasprintf("%.*s", SPAN_ARGS(part));
    for (size_t i = 0; i < ARRAY_LEN(replacing); i++)
        if (fnmatch(replacing[i].pattern, text, 0) == 0)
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
