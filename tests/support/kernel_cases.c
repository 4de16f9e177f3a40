/* The kernels that every device must get right, and the sizes to try them at. */
#include "kernel_checks.h"

#include <string.h>

#include "language.h"

#define ENGINE "docs/examples/kernels.kiln"
#define SCIENCE "docs/examples/science.kiln"
#define CORNERS "tests/data/corners.kiln"
#define LAYOUTS "tests/data/products.kiln"
#define SHAPES "tests/data/shapes.kiln"
#define FORMS "tests/data/forms.kiln"
#define ROWS "M=5,N=77", "M=1,N=1", "M=0,N=3", "M=19,N=3", "M=3,N=131", "M=2,N=20011"
#define PRODUCTS "M=13,N=37,K=19", "M=1,N=131,K=67", "M=7,N=5,K=0", "M=0,N=9,K=9", "M=9,N=1,K=33"
#define QUANTISED "M=1,NB=3,N=37", "M=11,NB=2,N=19", "M=2,NB=0,N=3"
#define HEADS "H=2,S=37,L=71", "H=1,S=101,L=5", "H=1,S=1,L=1", "H=1,S=3,L=0"

static const KernelCase cases[] = {
    {NULL, "reduce_sum", "T=f32", {ROWS, "M=3,N=0"}},
    {NULL, "reduce_sum", "T=i8", {ROWS}},
    {NULL, "reduce_max", "T=bf16", {ROWS}},
    {NULL, "reduce_argmin", "T=f32", {ROWS}},
    {NULL, "reduce_all", "T=i32", {ROWS}},
    {NULL, "var_mean", "T=f64", {ROWS}},
    {NULL, "softmax", "T=f32", {ROWS, "M=3,N=0"}},
    {NULL, "softmax", "T=f16 N=200", {"M=9"}},
    {NULL, "layer_norm", "T=bf16", {ROWS}},
    {NULL, "transpose", "T=f32", {"M=67,N=131", "M=1,N=9", "M=0,N=2"}},
    {NULL, "transpose", "T=f16", {"M=67,N=131"}},
    {NULL, "gather_rows", "T=f32", {"V=7,M=11,N=37", "V=0,M=2,N=3"}},
    {NULL, "scatter_add_rows", "T=bf16", {"V=7,M=11,N=37", "V=0,M=2,N=3"}},
    {NULL, "rope", "T=f32", {"S=3,H=5,D=19"}},
    {NULL, "copysign", "T=bf16", {"N=131"}},
    {NULL, "neg", "T=f8e5m2", {"N=131"}},
    {NULL, "sub", "T=i8", {"N=131"}},
    {NULL, "add", "T=u16", {"N=131"}},
    {NULL, "mul", "T=c64", {"N=131"}},
    {NULL, "truncdiv", "T=f32", {"N=131"}},
    {NULL, "matmul", "T=f32", {PRODUCTS, "M=271,N=523,K=11", "M=5,N=17,K=601"}},
    {NULL, "matmul", "T=bf16", {"M=9,N=1101,K=67", "M=35,N=131,K=523"}},
    {NULL, "matmul", "T=f64", {PRODUCTS}},
    {NULL, "matmul", "T=i8", {PRODUCTS}},
    {NULL, "linear", "T=f32", {PRODUCTS, "M=19,N=113,K=601"}},
    {LAYOUTS, "scaled_linear", "", {PRODUCTS, "M=11,N=19,K=259", "M=23,N=3,K=37"}},
    {LAYOUTS, "block_peaks", "", {"M=35"}},
    {LAYOUTS, "merged_product", "T=f16", {"B=3,S=5,C=3,U=8,N=24", "B=2,S=7,C=5,U=3,N=9"}},
    {LAYOUTS, "merged_transpose", "", {"C=9,H=7,W=11"}},
    {LAYOUTS, "both_turned", "", {PRODUCTS}},
    {LAYOUTS, "mix_channels", "", {"C=7,O=9,H=5,W=11"}},
    {LAYOUTS, "conv_channels_last", "", {"U=3,C=5,O=19,H=2,W=9", "U=0,C=5,O=7,H=2,W=9"}},
    {LAYOUTS, "conv_padded", "", {"C=3,O=9,H=4,W=21,U=3,V=2", "C=3,O=9,H=4,W=7,U=3,V=0"}},
    {NULL, "gated_linear", "T=bf16", {PRODUCTS}},
    {NULL, "bmm", "T=f16", {"B=3,M=9,N=17,K=11", "B=2,M=1,N=70,K=70"}},
    {NULL, "dequantize_q5_0", "T=f16", {"NB=11"}},
    {NULL, "dequantize_q6_k", "T=f32", {"NB=3"}},
    {NULL, "linear_q4_0", "T=f32", {QUANTISED}},
    {NULL, "linear_q5_k", "T=bf16", {QUANTISED}},
    {NULL, "linear_mxfp4", "T=f16", {QUANTISED}},
    {NULL, "attention", "T=f32 D=24", {HEADS}},
    {NULL, "causal_attention", "T=f16 D=32", {HEADS}},
    {CORNERS, "widened", "", {"N=131"}},
    {ENGINE, "add_rms_norm", "T=bf16", {"M=5,N=77,ldx=90", "M=2,N=1,ldx=1"}},
    {ENGINE, "kv_store", "T=f32 U=bf16", {"S=5,H=3,D=19,SLOTS=9,ldx=60"}},
    {ENGINE, "paged_decode", "T=bf16 U=bf16 G=4 D=32 PS=8", {"B=3,KH=2,PAGES=11,MAXP=4"}},
    {ENGINE, "q8_0_dequant", "T=f32", {"NB=11"}},
    {ENGINE, "q8_0_matvec", "", {"R=23,NB=19", "R=1,NB=0"}},
    {ENGINE, "quant_rows", "T=f16", {"M=5,N=77"}},
    {ENGINE, "adamw", "T=bf16", {"N=77"}},
    {ENGINE, "max_pool2d", "size=3 step=2 pad=1", {"C=2,H=9,W=75", "C=1,H=1,W=1"}},
    {ENGINE, "im2col", "T=f16 step=2 pad=1", {"C=3,H=7,W=9,OH=4,OW=5,KH=3,KW=3"}},
    {ENGINE, "concat", "T=f16", {"M=3,A=70,B=45", "M=2,A=0,B=3"}},
    {ENGINE, "heat_step", "T=f64", {"H=5,W=77,ld=80", "H=1,W=2,ld=2"}},
    {ENGINE, "histogram", "low=-1 high=1", {"N=777,BINS=13"}},
    {FORMS, "dequantise", "", {"R=3,NB=5", "R=1,NB=0"}},
    {FORMS, "quantise", "", {"NB=19"}},
    {FORMS, "pyramid", "", {"H=7,W=37", "H=1,W=1", "H=0,W=3"}},
    {FORMS, "smooth_totals", "", {"S=37,C=19", "S=1,C=1"}},
    {SCIENCE, "fir", "", {"N=77,K=9", "N=3,K=300"}},
    {SCIENCE, "frames", "hop=7", {"L=100,W=37,F=13"}},
    {SCIENCE, "overlap_add", "hop=7", {"L=130,W=37,F=13"}},
    {SCIENCE, "conv2d", "", {"C=3,O=5,H=4,W=21", "C=59,O=9,H=1,W=53"}},
    {SCIENCE, "to_planes", "", {"H=9,W=21"}},
    {SCIENCE, "bilinear", "", {"H=3,W=2,N=37"}},
    {SCIENCE, "gravity", "", {"N=37"}},
    {SCIENCE, "csr_matvec", "", {"M=11,N=13,Z=47"}},
    {SCIENCE, "nearest", "T=i32", {"N=13,K=7,D=19"}},
    {SCIENCE, "standardise", "", {"M=77,N=131", "M=1,N=3"}},
    {SCIENCE, "unit_length", "", {"M=7,N=11", "M=3,N=20011"}},
    {SCIENCE, "brightest", "T=u8", {"H=9,W=21", "H=3,W=20011"}},
    {SCIENCE, "perceptron", "", {"M=13,K=19,H=37,N=9", "M=1,K=19,H=5,N=9"}},
    {SCIENCE, "prefix_sums", "", {"M=3,N=37"}},
    {SCIENCE, "dequantised_linear", "T=f16", {PRODUCTS}},
    {NULL, "softmax", "T=f32", {"M=3,N=333"}, "stream=1"},
    {ENGINE, "heat_step", "T=f32", {"H=5,W=177,ld=181"}, "stream=1"},
    {NULL, "add", "T=i8", {"N=333"}, "stream=1"},
    {ENGINE, "concat", "T=f16", {"M=3,A=170,B=145"}, "stream=1"},
    {SCIENCE, "fir", "", {"N=5,K=300"}, "along=1"},
    {SHAPES, "grey", "T=u8", {"N=85"}},
    {SHAPES, "grey", "T=f16", {"N=85"}},
    {SHAPES, "to_pixels", "T=i8 C=3", {"N=37"}},
    {SHAPES, "to_pixels", "T=f64 C=4", {"N=37"}},
    {NULL, "transpose", "T=f64", {"M=37,N=67"}},
    {SHAPES, "unit_vectors", "", {"N=37"}},
    {SHAPES, "blur", "", {"H=3,W=53", "H=1,W=1"}},
    {SHAPES, "roll", "", {"H=3,W=133", "H=1,W=2"}},
    {SHAPES, "small_integers", "T=i8", {"N=131"}},
    {SHAPES, "small_integers", "T=u16", {"N=131"}},
    {SHAPES, "nibbles", "", {"N=37"}},
    {SHAPES, "dequantise", "", {"M=3,N=96", "M=2,N=77"}},
    {SHAPES, "grouped_matvec", "", {"M=5,N=192", "M=19,N=77"}},
    {SHAPES, "column_argmax", "T=f64", {"M=9,N=77"}},
    {SHAPES, "cosine", "", {"M=19,N=21", "M=3,N=131"}},
    {SHAPES, "fill_and_clear", "N=3", {"M=19"}},
    {SHAPES, "fill_and_clear", "", {"M=19,N=777"}},
    {SHAPES, "scale_and_clear", "", {"M=5,N=777"}},
    /* Bound sizes that no tile divides. */
    {NULL, "matmul", "T=f32 N=136", {"M=9,K=16"}},
    {NULL, "linear", "T=f16 M=9 N=72 K=24", {""}},
    {NULL, "transpose", "T=f32 M=33 N=50", {""}},
    {LAYOUTS, "mirrored_product", "M=9 N=21 K=19", {""}},
    {LAYOUTS, "offset_product", "K=19", {"M=9,N=21"}},
    {SHAPES, "countdown", "N=21", {""}},
};

#define BLOCKS "tests/data/blocks.kiln"
#define ALIGNED "M=130,N=136,K=104", "M=9,N=8,K=0", "M=13,N=37,K=19"
#define KEYS "H=1,S=101,L=71", "H=2,S=3,L=5", "H=1,S=3,L=0"

/* Every way in which an operand reaches the tensor cores, and rows that stay in registers. */
static const KernelCase gpu_cases[] = {
    {NULL, "matmul", "T=f16", {ALIGNED, "M=5,N=8,K=4096"}},
    {NULL, "matmul", "T=bf16", {ALIGNED}, "block=128,tile_m=4,tile_n=2,stages=3,bulk=1"},
    {NULL, "matmul", "T=f8e4m3", {ALIGNED}, "block=64,tile_m=2,tile_n=2,block_k=16"},
    {NULL, "linear", "T=f16", {ALIGNED}, "block=64,tile_m=2,tile_n=2,block_k=16,bulk=1"},
    {NULL, "gated_linear", "T=f16", {ALIGNED}, "block=128,tile_m=2,stages=1"},
    {NULL, "attention", "T=f16 D=64", {KEYS}},
    {NULL, "causal_attention", "T=bf16 D=48", {KEYS}, "BQ=32,BK=32"},
    {BLOCKS, "gram", "T=bf16", {ALIGNED, "M=8,N=8,K=1100"}, "block=128,tile_m=2,tile_n=2,stages=3"},
    {BLOCKS, "tiled_product", "T=f16", {ALIGNED}},
    {BLOCKS, "two_layers", "T=f16", {"M=50"}},
    {BLOCKS, "two_layers", "T=bf16", {"M=50"}, "async=0"},
    {NULL, "softmax", "T=f32", {"M=3,N=1028", "M=2,N=4096", "M=2,N=2049", "M=1,N=4100"}},
    {NULL, "layer_norm", "T=f16", {"M=19,N=128", "M=3,N=33", "M=2,N=32"}, "keep=1,hold=128"},
    {NULL, "reduce_argmax", "T=f32", {"M=9,N=516", "M=2,N=1023"}, "keep=1,hold=1024"},
    {NULL, "transpose", "T=bf16", {"M=72,N=136"}},
    {CORNERS, "every_value", "T=f16", {"N=65536"}},
    {CORNERS, "every_value", "T=bf16", {"N=65536"}},
};

static void add_table(Context *ctx, KernelCases *list, const KernelCase *table, int count)
{
    for (int i = 0; i < count; i++)
        PUSH(ctx, *list, table[i]);
}

KernelCases example_kernel_cases(Context *ctx)
{
    KernelCases list = {0};
    add_table(ctx, &list, cases, COUNT_OF(cases));
    return list;
}

KernelCases gpu_kernel_cases(Context *ctx)
{
    KernelCases list = {0};
    add_table(ctx, &list, gpu_cases, COUNT_OF(gpu_cases));
    return list;
}

/* A block kernel needs some of its sizes bound, so it has rows in the table instead. */
KernelCases catalogue_kernel_cases(Context *ctx)
{
    KernelCases list = {0};
    Entries entries = module_entries(ctx, module_catalogue(ctx));
    EACH (entry, entries) {
        if (entry->alias_of || strstr(entry->source, " grid "))
            continue;
        Types types = module_entry_types(ctx, module_catalogue(ctx), entry->name);
        for (int i = 0; i < (types.count ? types.count : 1); i++) {
            const char *binding = catalogue_bindings(entry->name);
            if (types.count)
                binding = format_text(ctx, "T=%s %s", type_name(types.items[i]), binding);
            PUSH(ctx, list, (KernelCase){NULL, entry->name, binding, {""}});
        }
    }
    return list;
}
