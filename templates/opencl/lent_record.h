/* The record is the workspace's first part. */
static int kiln_lend_record(kiln_record *record, kiln_room *loan)
{
    cl_ulong offset;
    record->written = NULL;
    record->buffer = kiln_carve_buffer(loan, KILN_RECORD_LENGTH * sizeof(cl_long), &offset);
    return KILN_OK;
}
