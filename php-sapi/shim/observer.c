/* Changes the observers of a function that has been called before. */

#include "intercept.h"

void *ox_lasting_cache(const zend_execute_data *frame)
{
    const zend_function *function = frame->func;
    /* A closure that is bound to another class owns its cache, and so does a PDO driver's method. */
    bool is_owned = ZEND_USER_CODE(function->type) ? function->common.fn_flags & ZEND_ACC_HEAP_RT_CACHE
                                                   : function->common.scope != NULL;
    return is_owned ? NULL : RUN_TIME_CACHE(&function->common);
}

/* A closure's own structure goes with its object. The engine needs only these fields of it. */
static zend_function stand_in(uint8_t type, void *cache)
{
    zend_function function = {.common.type = type};
    ZEND_MAP_PTR_INIT(function.common.run_time_cache, cache);
    return function;
}

void ox_attach_handlers(uint8_t type, void *cache, zend_observer_fcall_handlers handlers)
{
    zend_function function = stand_in(type, cache);
    zend_observer_add_begin_handler(&function, handlers.begin);
    zend_observer_add_end_handler(&function, handlers.end);
}

void ox_detach_handlers(uint8_t type, void *cache, zend_observer_fcall_handlers handlers)
{
    zend_function function = stand_in(type, cache);
    ox_remove_handlers(&function, handlers);
}
