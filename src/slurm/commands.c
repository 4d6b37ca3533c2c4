/* SPDX-License-Identifier: Apache-2.0 */
#include "slurm/commands.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json_path.h"
#include "base/program.h"
#include "base/random.h"
#include "base/text.h"

#define DEFAULT_FOLDERS "/usr/bin:/usr/local/bin:/opt/slurm/bin"

enum {
    CELL_SIZE = 8192
};

/* Drops Slurm's variables: a job's would make srun part of that job, and a user's would change the
 * output. Keeps those that find the controller and authenticate. */
static bool is_inherited(const char *variable, bool has_conf)
{
    static const char *const prefixes[] = {"SLURM",     "SQUEUE_",  "SINFO_",
                                           "SCONTROL_", "SCANCEL_", "SRUN_"};
    struct span text = span_of(variable);
    if (span_starts(text, "SLURM_CONF") || span_starts(text, "SLURM_JWT="))
        return !has_conf || !span_starts(text, "SLURM_CONF=");
    for (size_t i = 0; i < ARRAY_LEN(prefixes); i++)
        if (span_starts(text, prefixes[i]))
            return false;
    return true;
}

struct slurm slurm_make(const struct settings *settings, int64_t timeout_ms)
{
    const char *folder = settings_text(settings, SETTING_SLURM_BIN_DIR);
    const char *conf = settings_text(settings, SETTING_SLURM_CONF);
    struct slurm slurm = {folder ? xstrdup(folder) : NULL, json_pack("[s]", "SLURM_TIME_FORMAT=%s"),
                          timeout_ms, settings_flag(settings, SETTING_SLURM_TAKE_OVER_NHC)};
    if (conf)
        json_array_append_new(slurm.environment, json_sprintf("SLURM_CONF=%s", conf));
    for (char **variable = environ; *variable; variable++)
        if (is_inherited(*variable, conf != NULL))
            json_array_append_new(slurm.environment, json_string_nocheck(*variable));
    return slurm;
}

void slurm_clear(struct slurm *slurm)
{
    free(slurm->folder);
    json_decref(slurm->environment);
    *slurm = (struct slurm){0};
}

int slurm_find(struct slurm *slurm, struct error *err)
{
    const char *path = getenv("PATH");
    AUTO_FREE char *folders = xasprintf("%s:" DEFAULT_FOLDERS, path ? path : "");
    for (struct span rest = span_of(folders); !slurm->folder && !span_empty(rest);) {
        struct span folder = span_take_field(&rest, ':');
        AUTO_FREE char *program = xasprintf("%.*s/squeue", SPAN_ARGS(folder));
        if (span_starts(folder, "/") && access(program, X_OK) == 0)
            slurm->folder = xasprintf("%.*s", SPAN_ARGS(folder));
    }
    return slurm->folder
               ? 0
               : error_set(err, -ENOENT, "cannot find Slurm's commands; set slurm.bin_dir");
}

static int run_with_environment(struct slurm *slurm, json_t *words, const json_t *environment,
                                char **out, struct error *err)
{
    json_auto_t *owned = words;
    if (!words)
        return error_set(err, -EINVAL, "an argument for Slurm is not valid UTF-8");
    if (slurm_find(slurm, err) < 0)
        return -ENOENT;
    AUTO_FREE char *program =
        xasprintf("%s/%s", slurm->folder, json_path_string(json_array_get(words, 0)));
    json_array_set_new(owned, 0, json_string_nocheck(program));
    return program_run(&(struct program){owned, environment, slurm->timeout_ms}, out, err);
}

int slurm_run(struct slurm *slurm, json_t *words, char **out, struct error *err)
{
    return run_with_environment(slurm, words, slurm->environment, out, err);
}

static json_t *read_rows(struct span text, const char *const *columns, const char *delimiter)
{
    json_t *rows = json_array();
    char cell[CELL_SIZE];
    while (span_find(text, delimiter)) {
        json_t *row = json_object();
        span_take(&text, "\n");
        for (const char *const *column = columns; *column; column++) {
            const char *end = span_find(text, delimiter);
            struct span value = span_trim((struct span){text.at, end ? end : text.at});
            span_take_through(&text, delimiter);
            text_clean(cell, sizeof cell, value);
            json_object_set_new(row, *column, json_string(strcmp(cell, "(null)") == 0 ? "" : cell));
        }
        json_array_append_new(rows, row);
    }
    return rows;
}

/* Users choose a job's name and comment, which may contain separators and forged lines. So each
 * cell ends with a random delimiter. squeue gets it in the environment, where ps does not show
 * it. */
int slurm_table(struct slurm *slurm, json_t *words, const char *const *columns, json_t **out,
                struct error *err)
{
    char delimiter[24], format[1024] = "";
    text_format(delimiter, sizeof delimiter, "|%016" PRIx64 "|", random_number());
    for (const char *const *column = columns; *column; column++)
        text_append(format, sizeof format, "%s%s:0%s", column > columns ? "," : "", *column,
                    delimiter);

    json_auto_t *environment = json_deep_copy(slurm->environment);
    json_array_append_new(words, json_string("--noheader"));
    json_array_append_new(words, json_string("--all"));
    if (strcmp(json_path_string(json_array_get(words, 0)), "squeue") == 0)
        json_array_append_new(environment, json_sprintf("SQUEUE_FORMAT2=%s", format));
    else
        json_array_append_new(words, json_sprintf("--Format=%s", format));

    AUTO_FREE char *text = NULL;
    int rc = run_with_environment(slurm, words, environment, &text, err);
    if (rc < 0)
        return rc;
    if (text[strspn(text, " \n")] && !strstr(text, delimiter))
        return error_set(err, -EPROTO, "Slurm did not print the columns that were asked for");
    *out = read_rows(span_of(text), columns, delimiter);
    return 0;
}

uint32_t slurm_number(const json_t *row, const char *column)
{
    struct span text = span_of(json_path_text(row, column));
    uint64_t number = 0;
    return span_take_number(&text, &number) && number <= UINT32_MAX ? (uint32_t)number : 0;
}

static struct job_entry read_entry(const json_t *row)
{
    int64_t started_ms = (int64_t)slurm_number(row, "StartTime") * SECOND_MS;
    return (struct job_entry){
        .id = json_path_text(row, "JobID"),
        .label = json_path_text(row, "JobArrayID"),
        .user = json_path_text(row, "UserName"),
        .partition = json_path_text(row, "Partition"),
        .state = json_path_text(row, "State"),
        .name = json_path_text(row, "Name"),
        .comment = json_path_text(row, "Comment"),
        .nodes = json_path_text(row, "NodeList"),
        .required = json_path_text(row, "ReqNodes"),
        .batch_host = json_path_text(row, "BatchHost"),
        .started = json_path_text(row, "StartTime"),
        .uid = (uid_t)slurm_number(row, "UserID"),
        .age_ms = started_ms ? clock_wall_ms() - started_ms : 0,
        .node_count = slurm_number(row, "NumNodes"),
        .cpus = slurm_number(row, "NumCPUs"),
        .restarts = slurm_number(row, "RestartCnt"),
        .may_requeue = slurm_number(row, "BatchFlag") && slurm_number(row, "Requeue"),
    };
}

struct job_list slurm_job_list_of_rows(json_t *rows)
{
    struct job_list list = {rows, xcalloc(json_array_size(rows) + 1, sizeof *list.entries),
                            json_array_size(rows)};
    for (size_t i = 0; i < list.count; i++)
        list.entries[i] = read_entry(json_array_get(rows, i));
    return list;
}

int slurm_job_list(struct slurm *slurm, const char *filter, struct job_list *out, struct error *err)
{
    static const char *const columns[] = {
        "JobID",     "JobArrayID", "UserID",   "UserName",  "Partition", "State",
        "StartTime", "NumNodes",   "NumCPUs",  "BatchFlag", "Requeue",   "RestartCnt",
        "BatchHost", "NodeList",   "ReqNodes", "Name",      "Comment",   NULL};
    json_t *rows = NULL;
    int rc = slurm_table(slurm, json_pack("[sss]", "squeue", "--states=all", filter), columns,
                         &rows, err);
    if (rc == 0)
        *out = slurm_job_list_of_rows(rows);
    return rc;
}

int slurm_job_list_of_job(struct slurm *slurm, const char *id, struct job_list *out,
                          struct error *err)
{
    AUTO_FREE char *filter = xasprintf("--jobs=%s", id);
    int rc = slurm_job_list(slurm, filter, out, err);
    if (rc != -EIO || !strstr(err->text, "Invalid job id specified"))
        return rc;
    *out = (struct job_list){json_array()};
    return 0;
}

int slurm_expand(struct slurm *slurm, const char *hosts, json_t *set, struct error *err)
{
    AUTO_FREE char *expanded = NULL;
    int rc = strchr(hosts, '[')
                 ? slurm_run(slurm, json_pack("[ssss]", "scontrol", "show", "hostnames", hosts),
                             &expanded, err)
                 : 0;
    for (struct span rest = span_of(expanded ? expanded : hosts); rc == 0 && !span_empty(rest);) {
        char name[NODE_NAME_SIZE];
        text_clean(name, sizeof name, span_take_field(&rest, expanded ? '\n' : ','));
        json_object_set_new(set, name, json_true());
    }
    return rc;
}

struct node_name slurm_node_name(const struct settings *settings)
{
    struct node_name name;
    struct span text = span_of(settings_text(settings, SETTING_NODE));
    const char *origin = settings_origin(settings, &settings_table[SETTING_NODE]);
    text_copy(name.text, sizeof name.text,
              strcmp(origin, ORIGIN_HOST_NAME) == 0 ? span_take_field(&text, '.') : text);
    return name;
}
