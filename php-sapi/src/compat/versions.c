#include "versions.h"

#include <ext/random/php_random.h>
#include <ext/standard/basic_functions.h>
#include <ext/standard/file.h>
#include <php_main.h>

void ox_after_fork(void)
{
#if PHP_VERSION_ID >= 80500
    /* Gives the heap a key of its own for the checks of its free lists. */
    php_child_init();
#endif
}

bool ox_is_autoloading(void)
{
    const HashTable *classes = OX_AUTOLOADING;
    return classes && zend_hash_num_elements(classes) > 0;
}

bool ox_collector_allows_switches(void)
{
#if PHP_VERSION_ID >= 80400
    zend_gc_status status;
    zend_gc_get_status(&status);
    return status.active;
#else
    return false;
#endif
}

const zend_function *ox_frameless_function(const zend_op *opline)
{
#if PHP_VERSION_ID >= 80400
    return ZEND_FLF_FUNC(opline);
#else
    return NULL;
#endif
}

/* The object is not marked as lazy meanwhile, but is still listed. */
bool ox_has_half_made_lazy_object(void)
{
#if PHP_VERSION_ID >= 80400
    zend_ulong handle;
    ZEND_HASH_FOREACH_NUM_KEY(&EG(lazy_objects_store).infos, handle) {
        zend_object *object = EG(objects_store).object_buckets[handle];
        if (IS_OBJ_VALID(object) && !zend_object_is_lazy(object)) {
            return true;
        }
    } ZEND_HASH_FOREACH_END();
#endif
    return false;
}

void ox_clear_recursion_guards(zend_object *object)
{
#ifdef ZEND_GUARD_RECURSION_JSON
    uint32_t *guard = zend_get_recursion_guard(object);
    if (guard) {
        *guard &= ~(ZEND_GUARD_RECURSION_JSON | ZEND_GUARD_RECURSION_DEBUG | ZEND_GUARD_RECURSION_EXPORT);
    }
#endif
}

void ox_remove_handlers(zend_function *function, zend_observer_fcall_handlers handlers)
{
#if PHP_VERSION_ID >= 80400
    zend_observer_fcall_handlers next;
    zend_observer_remove_begin_handler(function, handlers.begin, &next.begin);
    zend_observer_remove_end_handler(function, handlers.end, &next.end);
#else
    zend_observer_remove_begin_handler(function, handlers.begin);
    zend_observer_remove_end_handler(function, handlers.end);
#endif
}

/* Whatever its type, a null becomes that type's zero. */
bool ox_coerce_null(zval *argument, uint32_t mask, uint32_t position)
{
#if PHP_VERSION_ID >= 80600
#define PARSE(type, ctype) zend_parse_arg_##type##_weak(argument, position)
#else
#define PARSE(type, ctype) zend_parse_arg_##type##_weak(argument, &(ctype){0}, position)
#endif
    if (mask & MAY_BE_LONG) {
        zend_parse_arg_long_weak(argument, &(zend_long){0}, position);
        ZVAL_LONG(argument, 0);
    } else if (mask & MAY_BE_DOUBLE) {
        PARSE(double, double);
        ZVAL_DOUBLE(argument, 0);
    } else if (mask & MAY_BE_STRING) {
        PARSE(str, zend_string *);
    } else if (mask & MAY_BE_TRUE) {
        PARSE(bool, bool);
        ZVAL_FALSE(argument);
    } else {
        return false;
    }
    return !EG(exception);
}

/* Fatal errors */

#ifdef ZEND_HAS_OOM
bool ox_out_of_memory(void)
{
    return ZEND_HAS_OOM();
}

bool ox_is_unwinding_for_memory(void)
{
    return EG(delayed_oom).state == ZEND_OOM_STATE_HANDLING;
}

void ox_raise_out_of_memory(void)
{
    zend_handle_delayed_oom();
}

void ox_forget_out_of_memory(void)
{
    EG(delayed_oom).state = ZEND_OOM_STATE_NONE;
}
#else
bool ox_out_of_memory(void)
{
    return false;
}

bool ox_is_unwinding_for_memory(void)
{
    return false;
}

void ox_raise_out_of_memory(void)
{
}

void ox_forget_out_of_memory(void)
{
}
#endif

void ox_forget_fatal_error(void)
{
#ifdef EG_FLAGS_FATAL_ERROR
    EG(flags) &= ~EG_FLAGS_FATAL_ERROR;
#endif
#if PHP_VERSION_ID < 80600
    EG(prev_exception) = NULL;
#endif
}

void ox_drop_arguments_of_fatal_backtrace(void)
{
#if PHP_VERSION_ID >= 80500
    zval *call, *backtrace = &EG(last_fatal_error_backtrace);
    if (Z_TYPE_P(backtrace) == IS_ARRAY && Z_REFCOUNTED_P(backtrace)) {
        ZEND_HASH_FOREACH_VAL(Z_ARR_P(backtrace), call) {
            zend_hash_del(Z_ARR_P(call), ZSTR_KNOWN(ZEND_STR_ARGS));
        } ZEND_HASH_FOREACH_END();
    }
#endif
}

ox_stream_operations ox_open_stream_operations(void)
{
#if PHP_VERSION_ID >= 80600
    php_stream_error_state *state = &FG(stream_error_state);
    return (ox_stream_operations){state->operation_depth, state->operation_floor, state->refused_operations};
#else
    return (ox_stream_operations){0};
#endif
}

void ox_abort_stream_operations(ox_stream_operations kept)
{
#if PHP_VERSION_ID >= 80600
    php_stream_error_state *state = &FG(stream_error_state);
    state->operation_floor = kept.floor;
    state->refused_operations = 0;
    for (uint32_t depth = state->operation_depth; depth > kept.depth; depth--) {
        php_stream_error_operation_abort();
    }
    state->refused_operations = kept.refused;
#endif
}

/* Requests */

static void release(zval *field)
{
    zval value = *field;
    ZVAL_UNDEF(field);
    zval_ptr_dtor(&value);
}

void ox_release_request_fields(void)
{
#if PHP_VERSION_ID >= 80400
    release(&BG(last_http_headers));
#endif
#if PHP_VERSION_ID >= 80500
    release(&EG(last_fatal_error_backtrace));
#endif
#if PHP_VERSION_ID >= 80600
    php_stream_error_clear_stored();
    zend_fcall_info_cache callback = SG(send_header_fcc);
    SG(send_header_fcc) = empty_fcall_info_cache;
    if (ZEND_FCC_INITIALIZED(callback)) {
        zend_fcc_dtor(&callback);
    }
#else
    release(&SG(callback_func));
#endif
}

/* Random numbers */

void *ox_mt_rand_state(size_t *size, bool **seeded)
{
    *size = sizeof(php_random_status_state_mt19937);
    *seeded = &RANDOM_G(mt19937_seeded);
#if PHP_VERSION_ID >= 80400
    return &RANDOM_G(mt19937);
#else
    return RANDOM_G(mt19937)->state;
#endif
}

void ox_seed_lcg(uint32_t first, uint32_t second)
{
#if PHP_VERSION_ID >= 80400
    int32_t *state = RANDOM_G(combined_lcg);
#else
    int32_t *state = ((php_random_status_state_combinedlcg *) RANDOM_G(combined_lcg)->state)->state;
#endif
    state[0] = first;
    state[1] = second;
    RANDOM_G(combined_lcg_seeded) = true;
}

/* The C stack */

#ifdef ZEND_CHECK_STACK_LIMIT
ox_stack ox_stack_of(void *base, size_t size)
{
    size = EG(max_allowed_stack_size) > 0 ? MIN(size, (size_t) EG(max_allowed_stack_size)) : size;
    return (ox_stack){base, EG(stack_limit) ? zend_call_stack_limit(base, size, EG(reserved_stack_size)) : NULL};
}

ox_stack ox_stack_of_fiber(zend_fiber *fiber)
{
    return (ox_stack){zend_fiber_stack_base(fiber->context.stack), zend_fiber_stack_limit(fiber->context.stack)};
}

ox_stack ox_swap_stack(ox_stack stack)
{
    ox_stack previous = {EG(stack_base), EG(stack_limit)};
    EG(stack_base) = stack.base;
    EG(stack_limit) = stack.limit;
    return previous;
}
#else
ox_stack ox_stack_of(void *base, size_t size)
{
    return (ox_stack){0};
}

ox_stack ox_stack_of_fiber(zend_fiber *fiber)
{
    return (ox_stack){0};
}

ox_stack ox_swap_stack(ox_stack stack)
{
    return stack;
}
#endif
