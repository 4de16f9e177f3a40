/* NAME_cl_with is NAME_cl with your own read-write buffer as scratch, and never allocates.
 * NAME_cl_workspace gives the bytes, or -1 for bad sizes. If it gives 0, the workspace may be
 * NULL. */
