/* NAME_part is NAME on your own threads and memory, with the same results. Every thread calls it
 * with the same arguments and workspace, and its own rank from 0. It begins with a barrier, and
 * the outputs are complete once all have returned. NAME_workspace gives the bytes for the whole
 * team, at any alignment, or -1 for bad sizes. */
