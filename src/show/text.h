/* SPDX-License-Identifier: Apache-2.0 */
/* text: the report for a person: the verdict, then each finding with its evidence and next step. */
#pragma once

#include <stdio.h>

#include "model/report.h"

void show_report_text(FILE *out, const struct report *report, bool colour);
