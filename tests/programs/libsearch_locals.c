/* Too large for the loader's static reserve, so each thread's copy is a block. */
static __thread void *slots[4096];

void **thread_slot(void)
{
    return &slots[100];
}
