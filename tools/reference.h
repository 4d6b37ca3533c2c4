/* SPDX-License-Identifier: Apache-2.0 */
/* reference: the page and dashboard generators in other files. All print to standard output. */
#pragma once

void print_title(const char *title);

void print_metrics(void);

void print_health_dashboard(void);
void print_nvlink_dashboard(void);
void print_throttling_dashboard(void);
