/* oneDNN needs set-up calls, so this wraps them in one plain function. It uses the API of oneDNN 2. */
#include "reorder.h"

#include <dnnl.h>

static dnnl_status_t wrap(dnnl_memory_t *memory, dnnl_memory_desc_t *description, dnnl_engine_t engine, int64_t n,
                          dnnl_data_type_t type, void *data)
{
    const dnnl_dims_t dims = {n};
    const dnnl_status_t status = dnnl_memory_desc_init_by_tag(description, 1, dims, type, dnnl_a);
    return status ? status : dnnl_memory_create(memory, description, engine, data);
}

int reorder_f32_to_bf16(int64_t n, const float *x, uint16_t *y)
{
    dnnl_engine_t engine = NULL;
    dnnl_stream_t stream = NULL;
    dnnl_memory_desc_t from, to;
    dnnl_exec_arg_t args[] = {{DNNL_ARG_FROM, NULL}, {DNNL_ARG_TO, NULL}};
    dnnl_primitive_desc_t description = NULL;
    dnnl_primitive_t reorder = NULL;

    dnnl_status_t status = dnnl_engine_create(&engine, dnnl_cpu, 0);
    if (!status) status = dnnl_stream_create(&stream, engine, dnnl_stream_default_flags);
    if (!status) status = wrap(&args[0].memory, &from, engine, n, dnnl_f32, (void *)x);
    if (!status) status = wrap(&args[1].memory, &to, engine, n, dnnl_bf16, y);
    if (!status) status = dnnl_reorder_primitive_desc_create(&description, &from, engine, &to, engine, NULL);
    if (!status) status = dnnl_primitive_create(&reorder, description);
    if (!status) status = dnnl_primitive_execute(reorder, stream, 2, args);
    if (!status) status = dnnl_stream_wait(stream);

    dnnl_primitive_destroy(reorder);
    dnnl_primitive_desc_destroy(description);
    dnnl_memory_destroy(args[1].memory);
    dnnl_memory_destroy(args[0].memory);
    dnnl_stream_destroy(stream);
    dnnl_engine_destroy(engine);
    return status;
}
