/* SPDX-License-Identifier: Apache-2.0 */
/* Translates NHC's checks of processes and commands. */
#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "nhc/line.h"

#define KERNEL_THREAD "A kernel thread has no command line to match; give just its name"

static bool is_plain_name(const char *name)
{
    return !strpbrk(name, "*?[]/:{}!\\ ");
}

static void add_process(struct nhc_line *line, const char *name, const char *user,
                        const char *match, bool only_warns)
{
    char short_name[65];
    text_clean(short_name, sizeof short_name, span_of(name));
    struct nhc_entry process = nhc_entry_add(line, SETTING_PROCESSES, short_name);
    nhc_entry_set(process, "match", match);
    if (!is_plain_name(user))
        nhc_refuse(line, "its user is the pattern %.60s; give a name or a uid", user);
    if (*user)
        nhc_entry_set(process, "user", user);
    nhc_entry_set(process, "window", "0s");
    nhc_entry_set(process, "status", only_warns ? "degraded" : "unhealthy");
}

void nhc_service(struct nhc_line *line, const struct nhc_check *check)
{
    const char *daemon = "", *match = "", *user = "";
    bool only_warns = false, is_whole_line = false;
    optind = 0;
    for (int letter; (letter = nhc_next_option(line, "+:0E:SVcd:e:fkm:rsu:v")) != -1;) {
        daemon = letter == 'd' ? optarg : daemon;
        match = letter == 'm' ? optarg : match;
        user = letter == 'u' ? optarg : user;
        only_warns |= letter == '0';
        is_whole_line |= letter == 'f';
        if (strchr("Eks", letter))
            nhc_refuse(line, "with -%c it forbids the process, which no setting does", letter);
        if (strchr("Scer", letter))
            nhc_differ(line, "Nothing is started or run: -S, -r, -c and -e have no effect. Have "
                             "systemd restart the service");
    }
    const char *service = nhc_word(line, (size_t)optind);
    if (!*service || (size_t)optind + 1 < line->count)
        nhc_refuse(line, "check_%s takes %s", check->name, check->usage);
    daemon = *daemon ? daemon : service;

    /* NHC accepts any command that ends with the name. Newer versions of some daemons, such as
     * sshd, add a colon after their name. */
    bool by_name = !*match && !is_whole_line && is_plain_name(daemon);
    AUTO_FREE char *wanted = *match ? xstrdup(match) : xasprintf("*%s", daemon);
    AUTO_FREE char *pattern = is_whole_line
                                  ? xstrdup(nhc_match(line, wanted))
                                  : nhc_match_first_word(line, wanted, by_name ? ":?" : "");
    add_process(line, by_name ? daemon : service, user, pattern, only_warns);
    if (!by_name)
        nhc_differ(line, KERNEL_THREAD);
}

void nhc_daemon(struct nhc_line *line, UNUSED const struct nhc_check *check)
{
    const char *arguments = nhc_word(line, 3);
    AUTO_FREE char *name = xasprintf("%s%s%s", line->words[1], *arguments ? " " : "", arguments);
    AUTO_FREE char *match = xasprintf("*%s*", name);
    add_process(line, name, nhc_word(line, 2), nhc_match(line, match), false);
    nhc_differ(line, KERNEL_THREAD);
}

/* Quotes and joins the words for the shell. The caller owns the result. */
static char *quote_words(char *const *words)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = xcheck(open_memstream(&text, &length));
    for (char *const *word = words; *word; word++) {
        const char *quote = **word && is_made_of(*word, NAME_BYTES "/:,+@") ? "" : "'";
        fprintf(out, "%s%s", word == words ? "" : " ", quote);
        for (const char *at = *word; *at; at++)
            fprintf(out, "%s%c", *at == '\'' ? "'\\'" : "", *at);
        fputs(quote, out);
    }
    fclose(out);
    return xcheck(text);
}

static struct nhc_entry add_command(struct nhc_line *line, char *const *words, bool is_matched)
{
    char name[49];
    text_copy(name, sizeof name, span_of(basename(words[0])));
    for (char *at = name; *at; at++)
        *at = (char)(is_letter(*at) || is_digit(*at) || *at == '_' ? tolower(*at) : '-');
    if (strncmp(words[0], "check_", strlen("check_")) == 0)
        nhc_refuse(line, "%.60s may be a function of NHC's; give a program's whole path", words[0]);

    /* NHC matches only standard output. */
    AUTO_FREE char *quoted = quote_words(words);
    AUTO_FREE char *run = xasprintf("%s%s", quoted, is_matched ? " 2>/dev/null" : "");
    struct nhc_entry command = nhc_entry_add(line, SETTING_COMMANDS, name);
    nhc_entry_set(command, "run", run);
    return command;
}

static void read_command_options(struct nhc_entry options, bool reads_output, char **out_text)
{
    struct nhc_line *line = options.line;
    const char *letters = reads_output ? "+:C:M:O:e:m:r:t:" : "+:C:r:t:";
    optind = 0;
    for (int letter; (letter = nhc_next_option(line, letters)) != -1;) {
        AUTO_FREE char *seconds = xasprintf("%ss", optarg);
        if (letter == 'e')
            *out_text = optarg;
        else if (letter == 'm')
            nhc_entry_set(options, "output", nhc_match(line, optarg));
        else if (letter == 'r')
            nhc_entry_set(options, "exit", optarg);
        else if (letter == 't')
            nhc_entry_set(options, "timeout", seconds);
        else
            nhc_differ(line, "The finding has a fixed text: -C, -M and -O have no effect");
    }
}

void nhc_command(struct nhc_line *line, const struct nhc_check *check)
{
    json_auto_t *fields = json_object();
    struct nhc_entry options = {line, &settings_table[SETTING_COMMANDS], fields};
    char *text = NULL;
    nhc_entry_set(options, "codes", "exact");
    read_command_options(options, check->key, &text);
    nhc_entry_set(options, "status", "unhealthy");

    /* NHC splits the text of -e at spaces, and runs it without a shell. */
    char *pieces[NHC_LINE_MAX / 2 + 1] = {NULL}, *rest = NULL;
    for (size_t i = 0; text && (pieces[i] = strtok_r(i ? NULL : text, " ", &rest)); i++)
        continue;
    char **words = pieces[0] ? pieces : &line->words[optind];
    if (nhc_is_refused(line) || !words[0] || !*words[0]) {
        nhc_refuse(line, "check_%s takes %s", check->name, check->usage);
        return;
    }

    json_object_update(add_command(line, words, json_object_get(fields, "output")).fields, fields);
    nhc_differ(line, "Commands run in parallel, with a fixed PATH and none of NHC's variables");
    nhc_differ(line, "A command that times out, is killed or is missing makes the node unknown, "
                     "which raises an alert. NHC drained the node");
}
