/* Asking the processor is slow, so the answer is kept. Cores may differ, and threads that work
 * together must agree, so the first answer stands. */
KILN_INLINE int kiln_this_device(void)
{
    static int note = -1;
    int device = KILN_LOAD(note);
    if (device < 0) {
        char key[64];
        kiln_identify(key, sizeof key);
        device = kiln_find_device(key);
        device = device ? device : kiln_find_device(kiln_narrow_family(key));
        KILN_REPLACE(note, -1, device);
        device = KILN_LOAD(note);
    }
    return device;
}
