/* Lets the engine survive a fatal error, after which stock PHP only shuts down. */

#include "shim.h"
#include "intercept.h"
#include "policy.h"

#include <zend_closures.h>
#include <zend_exceptions.h>
#include <zend_generators.h>
#include <zend_observer.h>

zend_module_entry *ox_module;
bool ox_containing;
zend_execute_data *ox_returned_call;

/* Without this, a property whose __get() was cut short would never be looked up that way again. */
static void release_magic_guard(zend_execute_data *frame)
{
    if (Z_TYPE(frame->This) != IS_OBJECT || ZEND_CALL_NUM_ARGS(frame) == 0) {
        return;
    }
    zend_class_entry *class = Z_OBJCE(frame->This);
    zval *name = ZEND_CALL_ARG(frame, 1);
    /* In the order of their guard bits. */
    zend_function *methods[] = {class->__get, class->__set, class->__unset, class->__isset};
    for (int bit = 0; bit < 4 && Z_TYPE_P(name) == IS_STRING; bit++) {
        if (frame->func == methods[bit]) {
            *zend_get_property_guard(Z_OBJ(frame->This), Z_STR_P(name)) &= ~(1u << bit);
        }
    }
}

static void release_callee(zend_execute_data *call)
{
    if (ZEND_CALL_INFO(call) & ZEND_CALL_RELEASE_THIS) {
        OBJ_RELEASE(Z_OBJ(call->This));
    } else if (ZEND_CALL_INFO(call) & ZEND_CALL_CLOSURE) {
        OBJ_RELEASE(ZEND_CLOSURE_OBJECT(call->func));
    }
}

/* What an opcode had half done is leaked, since there is no telling what it has freed already. */
static void release_temporaries(zend_execute_data *frame)
{
    zend_op_array *code = &frame->func->op_array;
    zend_execute_data *pending = frame->call;
    frame->call = NULL;
    zend_cleanup_unfinished_execution(frame, frame->opline - code->opcodes, 0);
    for (; pending; pending = pending->prev_execute_data) {
        release_callee(pending);
    }
}

/* An included file has borrowed the variables of the code that included it. */
static void return_variables(zend_execute_data *frame)
{
    zend_detach_symbol_table(frame);
    zend_execute_data *includer = frame->prev_execute_data;
    while (includer && !(includer->func && ZEND_USER_CODE(includer->func->type))) {
        includer = includer->prev_execute_data;
    }
    if (includer && (ZEND_CALL_INFO(includer) & ZEND_CALL_HAS_SYMBOL_TABLE) &&
        includer->symbol_table == frame->symbol_table) {
        zend_attach_symbol_table(includer);
    }
}

/* Follows zend_leave_helper. */
static void release_user_frame(zend_execute_data *frame)
{
    uint32_t info = ZEND_CALL_INFO(frame);
    if (info & ZEND_CALL_GENERATOR) {
        zend_generator *generator = (zend_generator *) frame->return_value;
        generator->flags &= ~(ZEND_GENERATOR_CURRENTLY_RUNNING | ZEND_GENERATOR_IN_FIBER);
        GC_ADDREF(&generator->std);
        zend_generator_close(generator, true);
        OBJ_RELEASE(&generator->std);
        return;
    }
    if (info & ZEND_CALL_CODE) {
        return_variables(frame);
        return;
    }
    release_magic_guard(frame);
    zend_free_compiled_variables(frame);
    if (info & ZEND_CALL_HAS_SYMBOL_TABLE) {
        zend_clean_and_cache_symbol_table(frame->symbol_table);
    }
    if (info & ZEND_CALL_HAS_EXTRA_NAMED_PARAMS) {
        zend_free_extra_named_params(frame->extra_named_params);
    }
    zend_vm_stack_free_extra_args_ex(info, frame);
    release_callee(frame);
}

/* The code of failed frames. An extension that catches the bailout, as SOAP does, still reads it. */
static HashTable *failed_code;

static void release_code(zval *code)
{
    if (Z_TYPE_P(code) == IS_PTR) {
        zend_destroy_static_vars(Z_PTR_P(code));
        destroy_op_array(Z_PTR_P(code));
        efree(Z_PTR_P(code));
    } else {
        zval_ptr_dtor(code);
    }
}

static void keep_code(zend_execute_data *frame)
{
    uint32_t info = ZEND_CALL_INFO(frame);
    uint8_t opcode = frame->opline->opcode;
    zval code;
    if ((info & (ZEND_CALL_CODE | ZEND_CALL_TOP)) == ZEND_CALL_CODE && opcode != ZEND_RETURN &&
        opcode != ZEND_HANDLE_EXCEPTION) {
        /* An included file. One that was returning may have half destroyed its static variables. */
        ZVAL_PTR(&code, frame->func);
    } else if (info & ZEND_CALL_CLOSURE) {
        ZVAL_OBJ_COPY(&code, ZEND_CLOSURE_OBJECT(frame->func));
    } else {
        return;
    }
    if (!failed_code) {
        failed_code = zend_new_array(0);
        failed_code->pDestructor = release_code;
    }
    zend_hash_next_index_insert(failed_code, &code);
}

/* Stands in for the VM, so that a destructor or a generator's finally block does nothing. */
static void skip_code(zend_execute_data *frame)
{
    /* The caller has told the observers that it begins. */
    ZEND_OBSERVER_FCALL_END(frame, NULL);
    EG(current_execute_data) = frame->prev_execute_data;
    if (!(ZEND_CALL_INFO(frame) & ZEND_CALL_GENERATOR)) {
        /* The caller would release $this once more. */
        ZEND_DEL_CALL_FLAG(frame, ZEND_CALL_RELEASE_THIS);
        if (frame->return_value) {
            ZVAL_NULL(frame->return_value);
        }
    }
    release_user_frame(frame);
}

bool ox_is_skipping_code(void)
{
    return zend_execute_ex == skip_code;
}

/* The engine keeps a chain of observed frames for each fiber, which must not outlast them. A
 * script's own fiber takes the frames of its resumer with it. */
static void end_observed_frames(void)
{
    if (!ZEND_OBSERVER_ENABLED) {
        return;
    }
    zend_observer_fcall_end_all();
    zend_fiber *fiber = EG(active_fiber);
    while (fiber && fiber->caller && fiber->stack_bottom && fiber->stack_bottom->prev_execute_data) {
        fiber->caller->top_observed_frame = NULL;
        fiber = fiber->caller->kind == zend_ce_fiber ? zend_fiber_from_context(fiber->caller) : NULL;
    }
}

static void release_internal_frame(zend_execute_data *frame, bool calls_back)
{
    zend_object *object = Z_TYPE(frame->This) == IS_OBJECT ? Z_OBJ(frame->This) : NULL;
    if (!frame->func->common.function_name) {
        return; /* The bottom of a fiber. */
    }
    if (calls_back && ox_may_release_call(frame)) {
        zend_vm_stack_free_args(frame);
        release_callee(frame);
    } else if (object) {
        /* It may be half changed, or be a fiber whose stack is still in use, so it is leaked. */
        GC_ADDREF(object);
    }
}

/* Follows the rest of ZEND_DO_FCALL. */
static void release_returned_call(zend_execute_data *call)
{
    zend_execute_data *caller = call->prev_execute_data;
    zend_vm_stack_free_args(call);
    if (ZEND_CALL_INFO(call) & ZEND_CALL_HAS_EXTRA_NAMED_PARAMS) {
        zend_free_extra_named_params(call->extra_named_params);
    }
    release_callee(call);
    if (caller->opline->result_type != IS_UNUSED) {
        zval_ptr_dtor(ZEND_CALL_VAR(caller, caller->opline->result.var));
    }
}

/* Frees what the running code holds, such as files and their locks, and runs no destructor. */
static void release_frames(bool between_opcodes)
{
    if (ox_is_skipping_code()) {
        return; /* A second error, raised while releasing. */
    }
    end_observed_frames();
    void (*execute)(zend_execute_data *) = zend_execute_ex;
    zend_execute_ex = skip_code;
    zend_fiber_switch_block();
    zend_execute_data *innermost = EG(current_execute_data);
    zend_try {
        for (zend_execute_data *frame = innermost, *caller; frame; frame = caller) {
            caller = ox_frame_below(frame);
            EG(current_execute_data) = EG(active_fiber) ? EG(active_fiber)->stack_bottom : NULL;
            if (!frame->func) {
                continue;
            }
            if (between_opcodes && frame == ox_returned_call) {
                release_returned_call(frame);
                continue;
            }
            ox_inspect_failed_frame(frame, frame != innermost);
            if (!ZEND_USER_CODE(frame->func->type)) {
                release_internal_frame(frame, frame != innermost);
                continue;
            }
            /* Inside an opcode, the frame's position may be out of date. */
            if ((frame != innermost || between_opcodes) && ox_has_known_temporaries(frame)) {
                release_temporaries(frame);
            }
            keep_code(frame);
            release_user_frame(frame);
        }
    } zend_end_try();
    zend_execute_ex = execute;
}

void ox_discard(zval *value)
{
    void (*execute)(zend_execute_data *) = zend_execute_ex;
    zend_execute_ex = skip_code;
    zend_fiber_switch_block();
    zend_try {
        zval_ptr_dtor(value);
    } zend_end_try();
    zend_execute_ex = execute;
}

void ox_abandon(bool between_opcodes)
{
    if (ox_containing) {
        zend_clear_exception();
        release_frames(between_opcodes);
    }
    zend_bailout();
}

void ox_contain_fatal_error(bool between_opcodes)
{
    if (ox_containing) {
        ox_drop_arguments_of_fatal_backtrace();
    }
    if (!ox_is_unwinding_for_memory()) {
        ox_abandon(between_opcodes);
    }
}

void ox_unwind(void)
{
    if (!EG(current_execute_data) || EG(exception)) {
        return;
    }
    if (!ox_containing) {
        /* zend_user_exception_handler() would hand the engine's private exit object to the script. */
        zval handler;
        ZVAL_COPY_VALUE(&handler, &EG(user_exception_handler));
        ZVAL_UNDEF(&EG(user_exception_handler));
        zend_stack_push(&EG(user_exception_handlers), &handler);
    }
    zend_throw_graceful_exit();
}

static void discard_table(HashTable **table)
{
    if (*table) {
        ox_free_table(*table);
        *table = NULL;
    }
}

/* No fiber parks while it compiles or autoloads, so all of this belongs to the one that failed. */
static void reset_compiler(size_t open_files)
{
    zend_restore_compiled_filename(NULL);
    CG(loop_var_stack).top = CG(delayed_oplines_stack).top = CG(short_circuiting_opnums).top = 0;
    CG(memoized_exprs) = NULL;
    CG(current_linking_class) = NULL;
    discard_table(&CG(delayed_variance_obligations));
    discard_table(&CG(delayed_autoloads));
    discard_table(&CG(unlinked_uses));
    while (CG(open_files).count > open_files) {
        zend_llist_remove_tail(&CG(open_files));
    }
    if (ox_is_autoloading()) {
        ox_unmark_constants();
        zend_hash_clean(OX_AUTOLOADING);
    }
    EG(record_errors) = false;
    zend_free_recorded_errors();
    EG(filename_override) = NULL;
    EG(lineno_override) = -1;
}

static ox_ending report_exception(void)
{
    if (!EG(exception)) {
        return OX_RETURNED;
    }
    bool exited = zend_is_unwind_exit(EG(exception)) || zend_is_graceful_exit(EG(exception));
    ox_note_escape();
    zend_exception_error(EG(exception), E_ERROR);
    zend_clear_exception();
    return exited ? OX_EXITED : OX_THREW;
}

ox_ending ox_guard(void (*body)(void *), void *data)
{
    zend_execute_data *frame = EG(current_execute_data);
    zend_vm_stack page = EG(vm_stack);
    zval *top = EG(vm_stack_top);
    zend_fiber *fiber = EG(active_fiber);
    int error_reporting = EG(error_reporting);
    size_t open_files = CG(open_files).count;
    const char *user_stream = FG(user_stream_current_filename);
    ox_stream_operations stream_operations = ox_open_stream_operations();
    bool blocked = zend_fiber_switch_blocked();
    bool was_unclean = CG(unclean_shutdown);

    volatile ox_ending ending = OX_BAILED_OUT;
    zend_try {
        body(data);
        ox_raise_out_of_memory();
        ending = report_exception();
    } zend_end_try();
    /* Engine functions such as php_call_shutdown_functions() swallow a bailout. */
    if (ending != OX_BAILED_OUT && CG(unclean_shutdown) == was_unclean && !ox_out_of_memory()) {
        return ending;
    }

    EG(current_execute_data) = frame;
    EG(active_fiber) = fiber;
    end_observed_frames();
    while (EG(vm_stack) != page) {
        zend_vm_stack full = EG(vm_stack);
        EG(vm_stack) = full->prev;
        efree(full);
    }
    EG(vm_stack_top) = top;
    EG(vm_stack_end) = page->end;
    if (failed_code) {
        zval code;
        ZVAL_ARR(&code, failed_code);
        failed_code = NULL;
        ox_discard(&code);
    }
    while (zend_fiber_switch_blocked()) {
        zend_fiber_switch_unblock();
    }
    if (blocked) {
        zend_fiber_switch_block();
    }
    /* Otherwise no other coroutine could run, not even to end. */
    ox_forget_out_of_memory();
    if (ox_containing) {
        CG(unclean_shutdown) = false;
        ox_forget_fatal_error();
        EG(exception) = NULL;
        EG(error_reporting) = error_reporting;
        EG(error_handling) = EH_NORMAL;
        EG(fake_scope) = NULL;
        EG(jit_trace_num) = 0;
        if (OG(running)) {
            OG(running)->flags |= PHP_OUTPUT_HANDLER_DISABLED;
            OG(running) = NULL;
        }
        FG(user_stream_current_filename) = user_stream;
        ox_abort_stream_operations(stream_operations);
        PG(in_error_log) = PG(in_user_include) = false;
        BG(serialize_lock) = BG(serialize).level = BG(unserialize).level = 0;
        gc_protect(false);
        reset_compiler(open_files);
    }
    return OX_BAILED_OUT;
}

void ox_invoke(zval *callable, zval *arguments, uint32_t count)
{
    zval result;
    call_user_function(NULL, NULL, callable, &result, count, arguments);
    zval_ptr_dtor(&result);
}

/* zend_user_exception_handler() expects no frame below it, and would lose the handler's own exception. */
void ox_call_exception_handler(void)
{
    zend_object *exception = EG(exception);
    if (!exception || Z_ISUNDEF(EG(user_exception_handler)) || zend_is_unwind_exit(exception) ||
        zend_is_graceful_exit(exception)) {
        return;
    }
    ox_note_escape();
    zval handler, argument;
    ZVAL_COPY(&handler, &EG(user_exception_handler));
    ZVAL_OBJ(&argument, exception);
    EG(exception) = NULL;
    ox_invoke(&handler, &argument, 1);
    zval_ptr_dtor(&argument);
    zval_ptr_dtor(&handler);
}
