/* Tensors are in device memory. Each function enqueues its work on `stream`, which must belong to
 * the current device. */
