/* Wraps printed cases in a program for each dialect, and runs it. */
#include "support/sections.h"

#include "base/file.h"
#include "base/template.h"
#include "emit/printer.h"
#include "printer/rig.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <string.h>

enum { CAPACITY = 16 << 20, ALIGNMENT = 128 };

Rig rig_new(Context *ctx, Target target, Isa isa, int lanes)
{
    Rig rig = {ctx, target, isa, lanes, var_new(ctx, VAR_INDEX, "i", TYPE_I64)};
    rig.index->low = 0;
    rig.index->high = ROWS - 1;
    rig.memory = allocate(ctx, 1, CAPACITY);
    return rig;
}

Tensor *rig_tensor(Rig *rig, const char *name, Type stored, int count)
{
    Expr *length = expr_int(rig->ctx, count);
    Tensor *tensor = tensor_new(rig->ctx, name, ROLE_INOUT, stored, 1, &length);
    size_t bytes = ((size_t)count * (size_t)type_info[stored].bytes / ALIGNMENT + 1) * ALIGNMENT;
    assert_true(rig->size + bytes <= CAPACITY);
    map_put(rig->ctx, &rig->places, tensor, duplicate(rig->ctx, &rig->size, sizeof rig->size));
    memset(rig->memory + rig->size, 0x2a, bytes);
    rig->size += bytes;
    return tensor;
}

static size_t place_of(const Rig *rig, const Tensor *tensor, int64_t at)
{
    assert_in_range(at, 0, tensor->dims[0]->value.integer - 1);
    const size_t *place = map_get(&rig->places, tensor);
    return *place + (size_t)(at * type_info[tensor->type].bytes);
}

uint64_t rig_bits(const Rig *rig, const uint8_t *memory, const Tensor *tensor, int64_t at)
{
    uint64_t bits = 0;
    memcpy(&bits, memory + place_of(rig, tensor, at), (size_t)type_info[tensor->type].bytes);
    return bits;
}

void rig_put_bits(const Rig *rig, uint8_t *memory, const Tensor *tensor, int64_t at, uint64_t bits)
{
    memcpy(memory + place_of(rig, tensor, at), &bits, (size_t)type_info[tensor->type].bytes);
}

static const char *prologue(const Rig *rig)
{
    static const char *const sections[ISA_COUNT] = {[ISA_AVX512] = " cpuid x86 avx512",
                                                    [ISA_AVX2] = " cpuid x86 avx2",
                                                    [ISA_NEON] = " arm",
                                                    [ISA_WASM128] = " wasm",
                                                    [ISA_VECTOR] = " vector_types",
                                                    [ISA_PORTABLE] = ""};
    Context *ctx = rig->ctx;
    if (rig->target == TARGET_OPENCL)
        return "#pragma OPENCL FP_CONTRACT OFF\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
    if (rig->target == TARGET_CUDA)
        return "#include <cuda_runtime.h>\n#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
               "#include <cuda_pipeline_primitives.h>\n#include <math.h>\n#include <stdint.h>\n";
    Text text = {ctx};
    Names names =
        split_text(ctx,
                   format_text(ctx, "strict common unfused static unroll rarely prefetch bits%s",
                               sections[rig->isa]),
                   ' ');
    EACH (name, names)
        text_add(&text, template_text(ctx, format_text(ctx, "c/%s.h", *name)));
    return text_string(&text);
}

static const char *function_start(const Rig *rig)
{
    if (rig->target != TARGET_C)
        return rig->target == TARGET_CUDA ? "static __device__" : "__attribute__((noinline))";
    const char *section = rig->isa == ISA_AVX512 ? " KILN_AVX512"
                          : rig->isa == ISA_AVX2 ? " KILN_AVX2"
                                                 : "";
    return format_text(rig->ctx, "static __attribute__((noinline))%s", section);
}

/* Adds the case's function to `out`, and a call of it to `calls`. */
static void print_case(const Rig *rig, Printer *printer, Text *out, Text *calls, int number)
{
    Context *ctx = rig->ctx;
    const char *space = rig->target == TARGET_OPENCL ? "__global " : "";
    Pass pass = {0};
    Stmt *loop =
        block_add(ctx, &pass.body, (Stmt){STMT_FOR, .body = rig->cases.items[number].body});
    loop->step = expr_int(ctx, rig->lanes);
    PUSH(ctx, loop->ranges, (Range){rig->index, expr_int(ctx, 0), expr_int(ctx, ROWS)});
    pass = printer_prepare(printer, &pass);

    printer_begin_function(printer);
    Uses uses = pass_uses(ctx, &pass);
    Names parameters = {0};
    Names arguments = {0};
    EACH (tensor, uses.tensors) {
        const char *type =
            format_text(ctx, "%s%s *", space, printer_element_type(printer, (*tensor)->type));
        PUSH(ctx, parameters,
             format_text(ctx, "%s%s", type, printer_tensor_name(printer, *tensor)));
        PUSH(ctx, arguments,
             format_text(ctx, "(%s)(memory + %zu)", type, place_of(rig, *tensor, 0)));
    }
    print_line(calls, 1, "case_%d(%s);", number, join_names(ctx, arguments, ", "));
    text_format(out, "/* %s */\n%s\n", rig->cases.items[number].name, function_start(rig));
    print_line(out, 0, "void case_%d(%s)", number, join_names(ctx, parameters, ", "));
    text_add(out, "{\n");
    print_block(printer, out, pass.body, 1);
    text_add(out, "}\n\n");
}

const char *rig_source(const Rig *rig)
{
    static const char *const entries[TARGET_COUNT] = {
        [TARGET_C] = "void run(unsigned char *memory)",
        [TARGET_CUDA] = "__global__ void run(unsigned char *memory)",
        [TARGET_OPENCL] = "__kernel void run(__global unsigned char *memory)"};
    Printer *printer = printer_new(rig->ctx, rig->target, rig->isa);
    Text cases = {rig->ctx};
    Text calls = {rig->ctx};
    for (int i = 0; i < rig->cases.count; i++)
        print_case(rig, printer, &cases, &calls, i);
    return format_text(rig->ctx, "%s\n%s%s%s\n{\n%s}\n", prologue(rig), printer_helpers(printer),
                       text_string(&cases), entries[rig->target], text_string(&calls));
}

static const char main_function[] =
    "#include <stdio.h>\n"
    "static unsigned char memory[%zu] __attribute__((aligned(128)));\n"
    "int main(void)\n"
    "{\n"
    "    FILE *file = fopen(\"memory\", \"r+b\");\n"
    "    if (!file || fread(memory, sizeof memory, 1, file) != 1)\n"
    "        return 1;\n"
    "    run(memory);\n"
    "    rewind(file);\n"
    "    return fwrite(memory, sizeof memory, 1, file) != 1 || fclose(file) != 0;\n"
    "}\n";

#define WARNINGS "-Wall", "-Wextra", "-pedantic", "-Werror"

static const uint8_t *run_program(const Rig *rig)
{
    Text source = {rig->ctx};
    text_add(&source, rig_source(rig));
    text_format(&source, main_function, rig->size);
    put_file("cases.c", text_string(&source));
    file_write(rig->ctx, "memory", rig->memory, rig->size);
    if (rig->target == TARGET_CUDA) {
        output_of(CAPTURE("c++", "-x", "c++", "-std=c++17", "-nostdinc++", "-O0",
                          "-ffp-contract=off", WARNINGS, "-Wno-unknown-pragmas", "-isystem",
                          source_path("templates/sim"), "cases.c", "-o", "cases", "-lpthread"));
    } else {
        const char *check =
            rig->isa == ISA_PORTABLE ? "-fsanitize=undefined,float-cast-overflow" : "-g0";
        output_of(CAPTURE("cc", "-std=c99", "-O1", check, "-fno-sanitize-recover", WARNINGS,
                          "cases.c", "-o", "cases", "-lm"));
    }
    output_of(CAPTURE("./cases"));
    return (const uint8_t *)file_read(rig->ctx, "memory", SIZE_MAX).bytes;
}

/* One whose arithmetic is exact in every way that the standard leaves open. */
static cl_device_id exact_opencl_device(void)
{
    cl_platform_id platforms[16];
    cl_uint count = 0;
    clGetPlatformIDs(COUNT_OF(platforms), platforms, &count);
    for (cl_uint i = 0; i < count && i < COUNT_OF(platforms); i++) {
        const cl_device_fp_config exact = CL_FP_DENORM | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
        cl_device_id device;
        cl_device_fp_config singles = 0;
        cl_device_fp_config doubles = 0;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS)
            continue;
        clGetDeviceInfo(device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof singles, &singles, NULL);
        clGetDeviceInfo(device, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles, NULL);
        if ((singles & exact) == exact && doubles)
            return device;
    }
    return NULL;
}

static const uint8_t *run_opencl(const Rig *rig)
{
    cl_device_id device = exact_opencl_device();
    if (!device)
        skip();
    const char *source = rig_source(rig);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 1, &device, "-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt",
                       NULL, NULL)) {
        char *log = allocate(rig->ctx, 1, 1 << 20);
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 1 << 20, log, NULL);
        fail_test("%.4000s", log);
    }
    cl_kernel kernel = clCreateKernel(program, "run", NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, rig->size, rig->memory, NULL);
    uint8_t *memory = allocate(rig->ctx, 1, rig->size);
    size_t one = 1;
    assert_int_equal(clSetKernelArg(kernel, 0, sizeof buffer, &buffer), CL_SUCCESS);
    assert_int_equal(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL),
                     CL_SUCCESS);
    assert_int_equal(
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, rig->size, memory, 0, NULL, NULL),
        CL_SUCCESS);
    clReleaseMemObject(buffer);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return memory;
}

const uint8_t *rig_run(const Rig *rig)
{
    if (rig->target == TARGET_OPENCL)
        return run_opencl(rig);
    const uint8_t *emulated = NULL;
    if (rig->target == TARGET_C)
        emulated = section_emulate(rig->ctx, rig->isa, rig_source(rig), rig->memory, rig->size);
    return emulated ? emulated : run_program(rig);
}
