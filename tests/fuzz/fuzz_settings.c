/* SPDX-License-Identifier: Apache-2.0 */
/* Fuzzes the files that an operator writes: settings, an nhc.conf, and Prometheus rules to lint.
 * The settings that an import prints must be valid. Nothing acts on any of them. */
#include "fuzz.h"

#include <errno.h>

#include "config/yaml.h"
#include "events/metric_set.h"
#include "nhc/import.h"

static int check_settings(struct span text)
{
    json_auto_t *found = NULL;
    struct error err = {""};
    int rc = yaml_read_settings("file", text, &found, &err);
    assert(rc == 0 || (rc == -EINVAL && span_starts(span_of(err.text), "file:")));
    if (rc < 0)
        return rc;

    AUTO(run_config_clear)
    struct run_config config = {{json_copy(fuzz_config()->settings.entries)}};
    json_object_update(config.settings.entries, found);
    rc = run_config_complete(&config, &err);
    return rc < 0 ? rc : metric_set_check(&config.settings, &err);
}

static void import_nhc(struct span text)
{
    AUTO(nhc_import_clear) struct nhc_import import = {0};
    if (nhc_import(text, &import, &(struct error){""}) < 0)
        return;
    AUTO(capture_clear) struct capture yaml = {0};
    show_nhc_settings(capture_begin(&yaml), &import);
    assert_printable(capture_text(&yaml));
    int rc = check_settings(capture_text(&yaml));
    assert(rc == 0);
}

void fuzz(struct span input)
{
    check_settings(input);
    import_nhc(input);
    fuzz_lint("rules.yaml", input);
}
