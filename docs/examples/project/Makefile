GEN = kiln gen kernels.kiln --name kernels --db tuning.jsonl -o generated

app: main.c generated/kernels.c generated/kernels.h
	$(CC) -O2 -Igenerated -o $@ main.c generated/kernels.c -lm

# The header is written only when it changes.
generated/kernels.c: kernels.kiln
	$(GEN) --depfile kernels.d
generated/kernels.h: generated/kernels.c ;
-include kernels.d

# For CI, where generated/ is committed.
.PHONY: check
check:
	$(GEN) --diff --strict
