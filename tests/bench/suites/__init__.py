"""Each module named here defines SUITE. harness/model.py describes its parts."""

SUITES = (
    "pointwise",
    "rows",
    "products",
    "quant",
    "spellings",
    "pipelines",
    "language",
    "gradients",
    "backend",
    "llama",
    "platforms",
    "catalogue",
    "growth",
    "wide",
)
ON_REQUEST = ("models", "search")
