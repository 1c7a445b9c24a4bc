#include "shim.h"

#include <zend_exceptions.h>

void (*ox_on_escape)(zend_object *exception);

static void (*next_execute)(zend_execute_data *);

void ox_note_escape(void)
{
    if (ox_on_escape && EG(exception)) {
        ox_on_escape(EG(exception));
    }
}

/* The engine has no hook between the end of a script and its exception handler. This one steps
 * aside while code runs, so that calls inside it stay on the VM's fast path. */
static void execute_top_level(zend_execute_data *frame)
{
    bool is_top = !frame->prev_execute_data;
    zend_execute_ex = next_execute;
    next_execute(frame);
    if (is_top) {
        ox_note_escape();
        ox_watch_top_level();
    }
}

void ox_watch_top_level(void)
{
    if (ox_on_escape && zend_execute_ex != execute_top_level) {
        next_execute = zend_execute_ex;
        zend_execute_ex = execute_top_level;
    }
}

bool ox_is_throwable(const zend_object *object)
{
    return instanceof_function(object->ce, zend_ce_throwable);
}

const zval *ox_throwable_property(const zend_object *object, const char *name, size_t len)
{
    zend_class_entry *base = zend_get_exception_base((zend_object *) object);
    zend_property_info *property = zend_hash_str_find_ptr(&base->properties_info, name, len);
    return OBJ_PROP(object, property->offset);
}
