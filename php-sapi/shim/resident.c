/* The engine's macros and inline functions, for fibers and for per-request state. */

#include "shim.h"

#include <zend_exceptions.h>
#include <zend_smart_str.h>

static void (*run_fiber)(zend_fiber *);
static zend_function fiber_bottom = {ZEND_INTERNAL_FUNCTION};

/* Sets up a VM stack as zend_fiber_execute() does. */
static ZEND_STACK_ALIGNED void start_fiber(zend_fiber_transfer *transfer)
{
    zend_fiber *fiber = zend_fiber_from_context(EG(current_fiber_context));
    EG(active_fiber) = fiber;
    EG(bailout) = NULL;
    EG(jit_trace_num) = 0;
    EG(vm_stack) = fiber->vm_stack;
    EG(vm_stack_top) = fiber->vm_stack->top + ZEND_CALL_FRAME_SLOT;
    EG(vm_stack_end) = fiber->vm_stack->end;
    EG(vm_stack_page_size) = ZEND_FIBER_VM_STACK_SIZE;
    ox_swap_stack(ox_stack_of_fiber(fiber));
    fiber->execute_data = fiber->stack_bottom = (zend_execute_data *) fiber->vm_stack->top;
    *fiber->stack_bottom = (zend_execute_data){.func = &fiber_bottom};
    EG(current_execute_data) = fiber->stack_bottom;

    run_fiber(fiber);

    zend_vm_stack_destroy();
    fiber->vm_stack = NULL;
    fiber->execute_data = fiber->stack_bottom = NULL;
    transfer->context = fiber->caller;
    fiber->caller = NULL;
}

zend_fiber *ox_new_fiber(void (*run)(zend_fiber *))
{
    run_fiber = run;
    zend_fiber *fiber = (zend_fiber *) zend_ce_fiber->create_object(zend_ce_fiber);
    /* The engine would resume a suspended fiber to unwind it. */
    GC_ADD_FLAGS(&fiber->std, IS_OBJ_DESTRUCTOR_CALLED);
    zend_vm_stack stack = zend_vm_stack_new_page(ZEND_FIBER_VM_STACK_SIZE, NULL);
    zend_fiber_init_context(&fiber->context, zend_ce_fiber, start_fiber, EG(fiber_stack_size));
    if (!fiber->context.stack) {
        efree(stack);
        OBJ_RELEASE(&fiber->std);
        return NULL;
    }
    fiber->vm_stack = stack;
    fiber->previous = &fiber->context;
    return fiber;
}

bool ox_fiber_is_referenced(zend_fiber *fiber)
{
    return GC_REFCOUNT(&fiber->std) > 1 || (GC_FLAGS(&fiber->std) & IS_OBJ_WEAKLY_REFERENCED);
}

/* A new stack is all zero, and a kilobyte of call frames hardly ever is. */
bool ox_stack_was_used_at(size_t depth)
{
    const uintptr_t *words = (const uintptr_t *) ((uintptr_t) __builtin_frame_address(0) - depth);
    uintptr_t bits = 0;
    for (size_t i = 0; i < 1024 / sizeof *words; i++) {
        bits |= words[i];
    }
    return bits != 0;
}

void *ox_frame_end(zend_execute_data *frame)
{
    return (char *) frame + zend_vm_calc_used_stack(ZEND_CALL_NUM_ARGS(frame), frame->func);
}

void ox_release_object(zend_object *object)
{
    OBJ_RELEASE(object);
}

/* The part of php_request_startup() that follows sapi_activate(). */
void ox_start_output(void)
{
    if (PG(expose_php) && !SG(headers_sent)) {
        sapi_add_header(SAPI_PHP_VERSION_HEADER, sizeof(SAPI_PHP_VERSION_HEADER) - 1, 1);
    }
    const char *handler = OX_OUTPUT_HANDLER;
    if (handler && handler[0]) {
        zval name;
        ZVAL_STRING(&name, handler);
        php_output_start_user(&name, 0, PHP_OUTPUT_HANDLER_STDFLAGS);
        zval_ptr_dtor(&name);
    } else if (PG(output_buffering)) {
        size_t chunk = PG(output_buffering) > 1 ? PG(output_buffering) : 0;
        php_output_start_user(NULL, chunk, PHP_OUTPUT_HANDLER_STDFLAGS);
    } else if (PG(implicit_flush)) {
        php_output_set_implicit_flush(1);
    }
}

/* A php://input handle that the application keeps would point at the freed body, and read the
 * next request's. Such handles are younger than the body. */
void ox_close_request_body(void)
{
    php_stream *body = SG(request_info).request_body;
    zend_resource *resource;
    if (!body) {
        return;
    }
    ZEND_HASH_REVERSE_FOREACH_PTR(&EG(regular_list), resource) {
        if (resource == body->res) {
            break;
        }
        php_stream *stream = resource->ptr;
        if (resource->type == php_file_le_stream() && OX_BODY_BEHIND(stream) == body) {
            zend_list_close(resource);
        }
    } ZEND_HASH_FOREACH_END();
    SG(request_info).request_body = NULL;
    php_stream_close(body);
}

/* The first body stays the request's, since handles may be open on it. */
void ox_free_replaced_input(php_stream *body, char *content_type)
{
    php_stream *rest = SG(request_info).request_body;
    if (content_type && content_type != SG(request_info).content_type_dup) {
        efree(content_type);
    }
    if (!body || body == rest) {
        return;
    }
    if (rest && body->ops->write) {
        php_stream_rewind(rest);
        php_stream_seek(body, 0, SEEK_END);
        php_stream_copy_to_stream_ex(rest, body, PHP_STREAM_COPY_ALL, NULL);
    }
    ox_close_request_body();
    SG(request_info).request_body = body;
}

void ox_call_builtin(const char *name, const zval *arguments, uint32_t count, zval *result)
{
    zend_function *function = zend_hash_str_find_ptr(CG(function_table), name, strlen(name));
    ZVAL_NULL(result);
    if (!function || function->type != ZEND_INTERNAL_FUNCTION) {
        return;
    }
    zend_execute_data *call = zend_vm_stack_push_call_frame(ZEND_CALL_TOP_FUNCTION, function, count, NULL);
    for (uint32_t i = 0; i < count; i++) {
        ZVAL_COPY(ZEND_CALL_ARG(call, i + 1), &arguments[i]);
    }
    call->prev_execute_data = EG(current_execute_data);
    EG(current_execute_data) = call;
    function->internal_function.handler(call, result);
    EG(current_execute_data) = call->prev_execute_data;
    zend_vm_stack_free_args(call);
    zend_vm_stack_free_call_frame(call);
}

void ox_add_ref(zval *value)
{
    Z_TRY_ADDREF_P(value);
}

zend_string *ox_copy_string(zend_string *string)
{
    return string ? zend_string_copy(string) : NULL;
}

void ox_release_string(zend_string *string)
{
    if (string) {
        zend_string_release(string);
    }
}

void ox_free_table(HashTable *table)
{
    zend_hash_destroy(table);
    FREE_HASHTABLE(table);
}

void ox_free_url_rewriter(url_adapt_state_ex_t *state)
{
    smart_str *texts[] = {&state->tag,    &state->arg,      &state->val,     &state->buf,
                          &state->result, &state->form_app, &state->url_app, &state->attr_val};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        smart_str_free(texts[i]);
    }
}
