/* SPDX-License-Identifier: Apache-2.0 */
/* manual: the functions that replace a template's markers. All print to standard output, and
 * `programs` is a list of paths that ends with NULL. */
#pragma once

#include "catalog/settings.h"

void man_print_help(char **programs);
void man_print_commands(char **programs);
void man_print_settings(char **programs);

void bash_print_topics(char **programs);
void zsh_print_topics(char **programs);
void shell_print_keys(char **programs);

void example_print_settings(char **programs);

/* What a setting means and accepts, with code in backquotes. The caller owns the result. */
char *setting_describe(const struct setting *setting);
