// Runs a WASI program in Node, with the working directory open to it:
//     node --no-warnings run_wasi.mjs PROGRAM
import { readFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { WASI } from "node:wasi";

// Optimise at once, so that the first calls are timed as later ones are. Node 20 may crash if it
// collects garbage during a fast call to the system.
setFlagsFromString("--no-liftoff");
setFlagsFromString("--no-turbo-fast-api-calls");

const wasi = new WASI({
  version: "preview1",
  args: process.argv.slice(2),
  preopens: { ".": "." },
  returnOnExit: true,
});
const module = new WebAssembly.Module(readFileSync(process.argv[2]));
const instance = new WebAssembly.Instance(module, { wasi_snapshot_preview1: wasi.wasiImport });
process.exitCode = wasi.start(instance);
