GEN = kiln gen kernels.kiln --name kernels --db tuning.jsonl -o generated

app: main.c generated/kernels.c generated/kernels.h
	$(CC) -O2 -Igenerated -o $@ main.c generated/kernels.c -lm

generated/kernels.h generated/kernels.c &: kernels.kiln
	$(GEN) --depfile kernels.d
-include kernels.d

# For CI, where generated/ is committed.
.PHONY: check
check:
	$(GEN) --diff --strict
