#include "shim.h"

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

void ox_set_executor(void (*execute)(zend_execute_data *))
{
    *(zend_execute_ex == execute_top_level ? &next_execute : &zend_execute_ex) = execute;
}

bool ox_has_own_executor(void)
{
    return (zend_execute_ex == execute_top_level ? next_execute : zend_execute_ex) == execute_ex &&
           !zend_execute_internal;
}
