/* SPDX-License-Identifier: Apache-2.0 */
/* Translates NHC's checks of mounts, free space, inodes and files. */
#include <unistd.h>

#include "nhc/line.h"

static struct nhc_entry add_mount(struct nhc_line *line, const char *path)
{
    nhc_differ(line, "A listed mount is also probed. If it does not respond, or is nearly full "
                     "and has no limit, a local mount is unhealthy and a network mount degraded");
    return nhc_entry_add(line, SETTING_MOUNTS, path);
}

static void set_once(struct nhc_entry mount, const char *key, const char *match)
{
    if (json_object_get(mount.fields, key))
        nhc_refuse(mount.line, "a mount takes one match for its %s", key);
    if (*match)
        nhc_entry_set(mount, key, nhc_match(mount.line, match));
}

static void read_mount_options(struct nhc_entry options, json_t *paths)
{
    struct nhc_line *line = options.line;
    optind = 0;
    for (int letter; (letter = nhc_next_option(line, "+:0rE:F:O:e:f:o:s:t:")) != -1;) {
        if (letter == 'F')
            nhc_differ(line, "An automount is not triggered. An idle automount passes");
        if (letter == 'f' || letter == 'F')
            json_array_append_new(paths, json_string_nocheck(optarg));
        else if (letter == 's' || letter == 't')
            set_once(options, letter == 's' ? "source" : "type", optarg);
        else if (letter == 'o')
            nhc_entry_set(options, "options", nhc_match(line, optarg));
        else if (letter == '0')
            nhc_entry_set(options, "status", "degraded");
        else
            nhc_differ(line, "Nothing is mounted or run: -r, -O, -e and -E have no effect");
    }
    for (size_t i = (size_t)optind; i < line->count; i++)
        json_array_append_new(paths, json_string_nocheck(line->words[i]));
}

/* This sets no status: the matching rules are already unhealthy, and a status would also take nodes
 * out when a file server is full, which NHC's mount check allows. */
void nhc_mount(struct nhc_line *line, const struct nhc_check *check)
{
    json_auto_t *fields = json_object(), *paths = json_array();
    struct nhc_entry options = {line, &settings_table[SETTING_MOUNTS], fields};
    nhc_entry_set(options, "mode", check->key);
    if (*line->words[1] == '/') {
        json_array_append_new(paths, json_string_nocheck(line->words[1]));
        set_once(options, "source", nhc_word(line, 2));
        set_once(options, "type", nhc_word(line, 3));
        size_t used = strcmp(check->key, "any") == 0 ? 4 : 3;
        if (used == 4 && *nhc_word(line, 4))
            nhc_entry_set(options, "options", nhc_match(line, line->words[4]));
        if (line->count > used + 1)
            nhc_differ(line, "Its arguments after the first %zu are ignored, as NHC ignored them",
                       used);
    } else {
        read_mount_options(options, paths);
    }

    if (!json_array_size(paths))
        nhc_refuse(line, "it names no mount, so NHC always passed");
    for (size_t i = 0; i < json_array_size(paths); i++)
        json_object_update(add_mount(line, json_string_value(json_array_get(paths, i))).fields,
                           fields);
    nhc_differ(line, "A missing mount point is not created");
}

static void add_mount_limit(struct nhc_line *line, const struct nhc_check *check, const char *min,
                            const char *max)
{
    struct nhc_entry mount = add_mount(line, line->words[1]);
    AUTO_FREE char *range = xasprintf("%s..%s", min, max);
    nhc_entry_set(mount, check->key, range);
    nhc_entry_set(mount, "status", "unhealthy");
    nhc_entry_set(mount, "optional", "true");
    nhc_differ(line,
               "If the path is no mount point, NHC tested nothing and passed; sickbay reports "
               "degraded. A mount must not become read-only");
    nhc_differ(line,
               "Any stalled mount made NHC's df time out and drain the node. To keep that, give "
               "mount.stalled the status unhealthy in rules");
}

static struct nhc_bound read_bound(struct nhc_line *line, const struct nhc_check *check,
                                   size_t index, bool may_be_percent)
{
    const char *word = nhc_word(line, index);
    return *word ? nhc_bound(nhc_amount_read(line, word, check->unit, may_be_percent), check->unit)
                 : (struct nhc_bound){""};
}

void nhc_mount_total(struct nhc_line *line, const struct nhc_check *check)
{
    add_mount_limit(line, check, read_bound(line, check, 2, false).text,
                    read_bound(line, check, 3, false).text);
}

void nhc_mount_free(struct nhc_line *line, const struct nhc_check *check)
{
    add_mount_limit(line, check, read_bound(line, check, 2, true).text, "");
}

/* NHC fails at the limit itself, and df rounds up, so a limit of 95% fails anything above 94%. */
void nhc_mount_used(struct nhc_line *line, const struct nhc_check *check)
{
    struct nhc_amount max = nhc_amount_read(line, line->words[2], check->unit, true);
    if (max.value-- < 1)
        nhc_refuse(line, "a limit of 0 can never pass");
    add_mount_limit(line, check, "", nhc_bound(max, check->unit).text);
}

static struct nhc_entry add_file(struct nhc_line *line, const char *path)
{
    struct nhc_entry file = nhc_entry_add(line, SETTING_FILES, path);
    nhc_entry_set(file, "status", "unhealthy");
    return file;
}

static void add_test(struct nhc_entry file, const char *test)
{
    static const struct {
        const char *test, *property;
    } tests[] = {
        {"-a", NULL},         {"-e", NULL},      {"-b", "block"},  {"-c", "character"},
        {"-d", "directory"},  {"-f", "regular"}, {"-g", "setgid"}, {"-h", "symlink"},
        {"-L", "symlink"},    {"-k", "sticky"},  {"-p", "fifo"},   {"-r", "readable"},
        {"-s", "nonempty"},   {"-S", "socket"},  {"-u", "setuid"}, {"-w", "writable"},
        {"-x", "executable"},
    };
    size_t i = 0;
    while (i < ARRAY_LEN(tests) && strcmp(tests[i].test, test) != 0)
        i++;
    if (i == ARRAY_LEN(tests))
        nhc_refuse(file.line, "no setting does the test %.20s; make it an entry of commands", test);
    else if (tests[i].property)
        nhc_entry_set(file, "is", tests[i].property);
    if (strcmp(test, "-h") == 0 || strcmp(test, "-L") == 0)
        nhc_differ(file.line, "The target of a symbolic link must exist. NHC passed a broken link");
}

void nhc_file_test(struct nhc_line *line, const struct nhc_check *check)
{
    json_auto_t *fields = json_object();
    size_t tests = 0;
    for (size_t i = 1; i < line->count; i++) {
        if (*line->words[i] != '-')
            continue;
        add_test((struct nhc_entry){line, &settings_table[SETTING_FILES], fields}, line->words[i]);
        tests++;
    }
    if (!tests || tests == line->count - 1)
        nhc_refuse(line, "check_%s takes %s", check->name, check->usage);

    for (size_t i = 1; i < line->count; i++) {
        if (strpbrk(line->words[i], "$`"))
            nhc_refuse(line, "NHC has the shell expand %.60s a second time", line->words[i]);
        if (*line->words[i] != '-')
            json_object_update(add_file(line, line->words[i]).fields, fields);
    }
}

void nhc_file_contents(struct nhc_line *line, UNUSED const struct nhc_check *check)
{
    struct nhc_entry file = add_file(line, line->words[1]);
    bool only_forbids = true;
    for (size_t i = 2; i < line->count; i++) {
        nhc_entry_set(file, "contains", nhc_match(line, line->words[i]));
        only_forbids &= *line->words[i] == '!';
    }
    if (!only_forbids)
        return;
    nhc_entry_set(file, "optional", "true");
    nhc_differ(line, "If the file does not exist, NHC passed, since every match has a !; "
                     "sickbay reports degraded");
}
