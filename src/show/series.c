/* SPDX-License-Identifier: Apache-2.0 */
#include "show/series.h"

#include <ctype.h>
#include <math.h>
#include <sys/param.h>

#include "base/text.h"
#include "catalog/gpu/vendor.h"
#include "show/metrics.h"

struct writer {
    FILE *out; /* NULL only to count */
    const struct series_page *page;
    size_t owners_max; /* for each GPU */
    size_t written;
};

static void put_owner(FILE *out, const struct holding *holding)
{
    struct span rest = span_of(holding ? holding->owner : "");
    if (span_take(&rest, OWNER_JOB)) {
        metrics_put_label(out, ',', "hpc_job", rest.at);
    } else if (span_take(&rest, OWNER_POD)) {
        char space[OWNER_SIZE];
        text_copy(space, sizeof space, span_take_field(&rest, '/'));
        metrics_put_label(out, ',', "namespace", space);
        metrics_put_label(out, ',', "pod", rest.at);
    }
}

static void put_series(struct writer *writer, struct field_part it, const struct gpu_metrics *gpu,
                       const struct holding *holding)
{
    FILE *out = writer->out;
    writer->written++;
    if (!out)
        return;

    /* The exporter writes an address in capitals, with eight digits for its domain. */
    char address[32];
    int width = pci_address_known(&gpu->pci) ? (int)strlen("00000000:00:00.0") : 0;
    text_format(address, sizeof address, "%*s", width, gpu->pci.text);
    for (char *at = address; *at; at++)
        *at = (char)(*at == ' ' ? '0' : toupper((unsigned char)*at));

    fprintf(out, "%s{gpu=\"%u\"", field_name(it).text, gpu->index);
    metrics_put_label(out, ',', "UUID", gpu->uuid);
    metrics_put_label(out, ',', "pci_bus_id", address);
    fprintf(out, ",device=\"%s%u\"",
            basename(gpu_vendors[writer->page->telemetry->vendor]->device_file), gpu->index);
    metrics_put_label(out, ',', "modelName", gpu->model);
    metrics_put_label(out, ',', "Hostname", writer->page->node);
    metrics_put_label(out, ',', "DCGM_FI_DRIVER_VERSION", writer->page->driver_version);
    put_owner(out, holding);
    fprintf(out, "} %.15g\n", gpu_metrics_value(gpu, field_id(it)));
}

static void put_gpu(struct writer *writer, struct field_part it, const struct gpu_metrics *gpu)
{
    const struct holdings *holdings = writer->page->holdings;
    size_t owners = 0;
    for (size_t i = 0; i < holdings->count && owners < writer->owners_max; i++) {
        if (pci_address_equal(&holdings->items[i].pci, &gpu->pci)) {
            put_series(writer, it, gpu, &holdings->items[i]);
            owners++;
        }
    }
    if (!owners)
        put_series(writer, it, gpu, NULL);
}

static void put_part(struct writer *writer, struct field_part it)
{
    const struct telemetry *telemetry = writer->page->telemetry;
    bool has_heading = !writer->out;
    for (size_t i = 0; i < telemetry->gpu_count; i++) {
        const struct gpu_metrics *gpu = &telemetry->gpus[i];
        const struct gpu_model *model = gpu_model_recognise(gpu->model);
        if (isnan(gpu_metrics_value(gpu, field_id(it))) ||
            (model && it.part >= field_parts_on(it.field, model)))
            continue;
        if (!has_heading)
            fprintf(writer->out, "# HELP %s %s (%s).\n# TYPE %s %s\n", field_name(it).text,
                    it.field->help, it.field->unit, field_name(it).text, field_type(it.field));
        has_heading = true;
        put_gpu(writer, it, gpu);
    }
}

static size_t put_field(struct writer writer, const struct field *field)
{
    for (unsigned part = 0; field->profile <= writer.page->profile && part < field->parts; part++)
        put_part(&writer, (struct field_part){field, part});
    return writer.written;
}

void show_series(FILE *out, const struct series_page *page)
{
    const struct field *fields = gpu_vendors[page->telemetry->vendor]->fields;
    size_t wanted = 0, written = 0;
    for (const struct field *field = fields; field->name; field++)
        wanted += put_field((struct writer){NULL, page, SIZE_MAX}, field);

    size_t owners_max = wanted > page->limit ? 1 : SIZE_MAX;
    for (const struct field *field = fields; field->name; field++) {
        if (wanted > page->limit &&
            written + put_field((struct writer){NULL, page, owners_max}, field) > page->limit)
            break;
        written += put_field((struct writer){out, page, owners_max}, field);
    }

    fputs("# HELP sickbay_gpu_series_dropped Series of the profile left out for gpu.max_series.\n"
          "# TYPE sickbay_gpu_series_dropped gauge\nsickbay_gpu_series_dropped",
          out);
    metrics_put_label(out, '{', "node", page->node);
    fprintf(out, "} %zu\n", wanted - written);
}
