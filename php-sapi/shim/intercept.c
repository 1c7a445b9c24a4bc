/* What a prologue calls.
 *
 * An intercepted call has two frames. The caller's own stops in the prologue and only returns the
 * result. The body runs in a copy, which takes its place in the chain of frames. */

#include "intercept.h"

#include <zend_closures.h>
#include <zend_exceptions.h>

ox_intercept_hooks ox_interception;
static bool ox_intercepting;

/* The frame of decorate(), by the address of the copy that it is running. */
static HashTable copies;

static zend_ulong key_of(const zend_execute_data *frame)
{
    return (zend_ulong) frame / sizeof(zval);
}

zend_execute_data *ox_frame_below(zend_execute_data *frame)
{
    bool any = zend_hash_num_elements(&copies) > 0;
    zend_execute_data *hidden = any ? zend_hash_index_find_ptr(&copies, key_of(frame)) : NULL;
    return hidden ? hidden : frame->prev_execute_data;
}

static zval *extra_arguments(zend_execute_data *frame)
{
    return ZEND_CALL_VAR_NUM(frame, frame->func->op_array.last_var + frame->func->op_array.T);
}

/* The original keeps its variables, since compiled code knows their types and will release them. */
static zend_never_inline zend_execute_data *copy_frame(zend_execute_data *frame)
{
    zend_op_array *code = &frame->func->op_array;
    uint32_t count = ZEND_CALL_NUM_ARGS(frame);
    uint32_t info = ZEND_CALL_INFO(frame) &
                    (ZEND_CALL_HAS_THIS | ZEND_CALL_CLOSURE | ZEND_CALL_FAKE_CLOSURE | ZEND_CALL_DYNAMIC |
                     ZEND_CALL_FREE_EXTRA_ARGS | ZEND_CALL_HAS_EXTRA_NAMED_PARAMS);
    zend_execute_data *copy = zend_vm_stack_push_call_frame(info | ZEND_CALL_TOP_FUNCTION,
                                                            frame->func, count, Z_PTR(frame->This));
    for (int i = 0; i < code->last_var; i++) {
        ZVAL_COPY(ZEND_CALL_VAR_NUM(copy, i), ZEND_CALL_VAR_NUM(frame, i));
    }
    for (uint32_t i = 0; code->num_args + i < count; i++) {
        ZVAL_COPY(extra_arguments(copy) + i, extra_arguments(frame) + i);
    }
    if (info & ZEND_CALL_HAS_EXTRA_NAMED_PARAMS) {
        copy->extra_named_params = frame->extra_named_params;
        GC_TRY_ADDREF(copy->extra_named_params);
    }
    if (info & ZEND_CALL_CLOSURE) {
        GC_ADDREF(ZEND_CLOSURE_OBJECT(frame->func));
    }
    copy->opline = ox_prologue_of(code);
    copy->call = NULL;
    copy->run_time_cache = frame->run_time_cache;
    copy->prev_execute_data = frame->prev_execute_data;
    return copy;
}

void ox_run_body(zend_execute_data *frame, zval *result)
{
    zend_execute_data *own = EG(current_execute_data), *caller = frame->prev_execute_data;
    const zend_op *volatile position = caller ? caller->opline : NULL;
    uint32_t trace = EG(jit_trace_num);
    zend_execute_data *copy = copy_frame(frame);
    copy->return_value = result;
    zend_hash_index_update_ptr(&copies, key_of(copy), own);
    EG(current_execute_data) = copy;
    zend_try {
        zend_execute_ex(copy);
    } zend_catch {
        zend_hash_index_del(&copies, key_of(copy));
        zend_bailout();
    } zend_end_try();
    zend_hash_index_del(&copies, key_of(copy));
    zend_vm_stack_free_call_frame(copy);
    EG(current_execute_data) = own;
    EG(jit_trace_num) = trace;
    /* A destructor among the body's variables sends the caller to its exception handler too early. */
    if (caller) {
        caller->opline = position;
    }
}

static ZEND_FUNCTION(is_watched)
{
    zend_execute_data *frame = EX(prev_execute_data);
    RETURN_BOOL(ox_is_in_prologue(frame) && !zend_hash_index_exists(&copies, key_of(frame)) &&
                ox_interception.applies(frame));
}

static ZEND_FUNCTION(is_decorated)
{
    if (!ox_intercepting) {
        RETURN_FALSE;
    }
    ZEND_FN(is_watched)(INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

static ZEND_FUNCTION(decorate)
{
    zend_execute_data *frame = EX(prev_execute_data);
    if (!ox_is_in_prologue(frame)) {
        zend_throw_error(NULL, OX_DECORATE "() cannot be called directly");
        return;
    }
    zval result;
    ZVAL_NULL(&result);
    if (!ox_interception.run(frame, &result)) {
        zend_bailout();
    }
    if (frame->func->common.fn_flags & ZEND_ACC_GENERATOR) {
        /* With nowhere to put a generator, ZEND_GENERATOR_CREATE just returns. */
        return_value = frame->return_value;
        frame->return_value = EG(exception) ? return_value : NULL;
    }
    if (return_value && !EG(exception)) {
        RETURN_COPY_VALUE(&result);
    }
    zval_ptr_dtor(&result);
}

zend_execute_data *ox_hooked_frame(void)
{
    for (zend_execute_data *frame = EG(current_execute_data); frame; frame = frame->prev_execute_data) {
        if (frame->func && frame->func->type == ZEND_INTERNAL_FUNCTION &&
            frame->func->internal_function.handler == ZEND_FN(decorate)) {
            return frame->prev_execute_data;
        }
    }
    return NULL;
}

static void class_linked(zend_class_entry *class_, zend_string *name)
{
    const char *error = ox_intercepting ? ox_interception.check_class(class_) : NULL;
    if (error) {
        zend_error_noreturn(E_ERROR, "%s", error);
    }
}

static ZEND_FUNCTION(check_class)
{
    zend_string *key;
    ZEND_PARSE_PARAMETERS_START(1, 1)
        Z_PARAM_STR(key)
    ZEND_PARSE_PARAMETERS_END();
    zend_class_entry *class_ = ox_intercepting ? zend_hash_find_ptr(EG(class_table), key) : NULL;
    if (class_) {
        class_linked(class_, key);
    }
}

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(question_info, 0, 0, _IS_BOOL, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_INFO_EX(decorate_info, 0, ZEND_RETURN_REFERENCE, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_INFO_EX(check_info, 0, 0, 1)
    ZEND_ARG_INFO(0, key)
ZEND_END_ARG_INFO()

void ox_intercept_startup(const ox_intercept_hooks *hooks)
{
    static const zend_function_entry functions[] = {
        {.fname = OX_IS_DECORATED, .handler = ZEND_FN(is_decorated), .arg_info = question_info},
        {.fname = OX_IS_WATCHED, .handler = ZEND_FN(is_watched), .arg_info = question_info},
        {.fname = OX_DECORATE, .handler = ZEND_FN(decorate), .arg_info = decorate_info},
        {.fname = OX_CHECK_CLASS, .handler = ZEND_FN(check_class), .arg_info = check_info, .num_args = 1},
        ZEND_FE_END
    };
    ox_interception = *hooks;
    zend_hash_init(&copies, 0, NULL, NULL, true);
    zend_register_functions(NULL, functions, NULL, MODULE_PERSISTENT);
    ox_prologue_startup();
}

/* The engine consults its list of class observers each time, so it can be joined this late. */
void ox_arm(bool armed)
{
    static bool observes_classes;
    if (armed && !observes_classes) {
        observes_classes = true;
        zend_observer_class_linked_register(class_linked);
    }
    ox_intercepting = armed;
}

bool ox_is_preloading(void)
{
    return CG(compiler_options) & ZEND_COMPILE_PRELOAD;
}

static void append(zval *list, zval *value)
{
    ZVAL_DEREF(value);
    Z_TRY_ADDREF_P(value);
    zend_hash_next_index_insert(Z_ARRVAL_P(list), value);
}

void ox_passed_arguments(zval *out, zend_execute_data *frame)
{
    uint32_t declared = frame->func->op_array.num_args;
    array_init_size(out, ZEND_CALL_NUM_ARGS(frame));
    for (uint32_t i = 0; i < ZEND_CALL_NUM_ARGS(frame); i++) {
        append(out, i < declared ? ZEND_CALL_VAR_NUM(frame, i) : extra_arguments(frame) + (i - declared));
    }
    if (ZEND_CALL_INFO(frame) & ZEND_CALL_HAS_EXTRA_NAMED_PARAMS) {
        zval *value;
        ZEND_HASH_FOREACH_VAL(frame->extra_named_params, value) {
            append(out, value);
        } ZEND_HASH_FOREACH_END();
    }
}

/* As ReflectionAttribute::newInstance(), without its checks of target and repetition. */
void ox_instantiate_attribute(zval *out, zend_class_entry *class_, zend_attribute *attribute,
                              zend_class_entry *scope)
{
    zend_function *constructor = class_->constructor;
    if (constructor ? !(constructor->common.fn_flags & ZEND_ACC_PUBLIC) : attribute->argc > 0) {
        zend_throw_error(NULL, "Attribute class %s has no public constructor", ZSTR_VAL(class_->name));
        return;
    }
    zval arguments, value;
    array_init(&arguments);
    for (uint32_t i = 0; i < attribute->argc; i++) {
        if (zend_get_attribute_value(&value, attribute, i, scope) != SUCCESS) {
            break;
        } else if (attribute->args[i].name) {
            zend_hash_update(Z_ARRVAL(arguments), attribute->args[i].name, &value);
        } else {
            zend_hash_next_index_insert(Z_ARRVAL(arguments), &value);
        }
    }
    if (!EG(exception) && object_init_ex(out, class_) == SUCCESS && constructor) {
        zend_call_known_function(constructor, Z_OBJ_P(out), class_, NULL, 0, NULL, Z_ARRVAL(arguments));
        if (EG(exception)) {
            zend_object_store_ctor_failed(Z_OBJ_P(out));
        }
    }
    zval_ptr_dtor(&arguments);
}

void ox_share_table(zval *out, HashTable *table)
{
    if (!(GC_FLAGS(table) & IS_ARRAY_IMMUTABLE)) {
        /* It holds no zvals, so the cycle collector must never look inside. */
        GC_ADD_FLAGS(table, GC_NOT_COLLECTABLE);
        GC_ADDREF(table);
        ZVAL_ARR(out, table);
    }
}

/* Only the kind that runs `finally` blocks. */
bool ox_suspend_unwinding(zval *out)
{
    if (!EG(exception) || !zend_is_graceful_exit(EG(exception))) {
        return false;
    }
    ZVAL_OBJ_COPY(out, EG(exception));
    zend_clear_exception();
    return true;
}

void ox_resume_unwinding(zval *unwinding)
{
    zend_clear_exception();
    Z_ADDREF_P(unwinding);
    EG(exception) = Z_OBJ_P(unwinding);
}
