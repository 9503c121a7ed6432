/* A library whose own code takes a page fault. */
void touch_in_library(volatile char *page);

void touch_in_library(volatile char *page)
{
    *page = 1;
}
