#include "capture/hooks/python_threads.h"

#include <string.h>

/* All are of Python's stable interface. */
typedef struct {
    void *(*globals)(void), *(*locals)(void), *(*error)(void);
    void *(*item)(void *dictionary, const char *key);
    void *(*string)(const char *text), *(*attribute)(void *object, void *name);
    const char *(*text)(void *string, ssize_t *size);
    void (*release)(void *object), (*clear_error)(void);
} python_functions;

#define FIND(member, name) (python->member = (__typeof__(python->member))mp_python_export(name))

static bool find_functions(python_functions *python)
{
    return FIND(globals, "PyEval_GetGlobals") && FIND(locals, "PyEval_GetLocals") &&
           FIND(error, "PyErr_Occurred") && FIND(item, "PyDict_GetItemString") &&
           FIND(string, "PyUnicode_FromString") && FIND(attribute, "PyObject_GenericGetAttr") &&
           FIND(text, "PyUnicode_AsUTF8AndSize") && FIND(release, "Py_DecRef") &&
           FIND(clear_error, "PyErr_Clear");
}

static bool holds_interpreter(void)
{
    uintptr_t state = mp_python.is_finalizing() ? 0 : mp_python.attached_thread();
    return state && state == mp_python.own_thread();
}

static void *find_item(const python_functions *python, void *dictionary, const char *key)
{
    return dictionary ? python->item(dictionary, key) : NULL;
}

static const char *text_of(const python_functions *python, void *string)
{
    const char *text = string ? python->text(string, NULL) : NULL;
    return text ? text : "";
}

/* A long name is cut between two characters. */
static void copy_name(char name[MP_PYTHON_NAME_SIZE], const char *text)
{
    size_t length = strnlen(text, MP_PYTHON_NAME_SIZE - 1);
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    memcpy(name, text, length);
    name[length] = 0;
}

bool mp_python_thread_name(char name[MP_PYTHON_NAME_SIZE])
{
    python_functions python;
    if (!find_functions(&python) || !holds_interpreter() || python.error())
        return false;
    int error = errno;
    const char *module = text_of(&python, find_item(&python, python.globals(), "__name__"));
    void *thread =
        strcmp(module, "threading") == 0 ? find_item(&python, python.locals(), "self") : NULL;
    /* The generic look-up passes over a subclass's __getattribute__, which is the program's code.
     */
    void *key = thread ? python.string("_name") : NULL;
    void *string = key ? python.attribute(thread, key) : NULL;
    copy_name(name, text_of(&python, string));
    python.release(string);
    python.release(key);
    python.clear_error();
    errno = error;
    return *name;
}
