#include "shim.h"

#include <ext/spl/spl_directory.h>
#include <zend_exceptions.h>
#include <zend_interfaces.h>

zval *ox_operand(zend_execute_data *frame, const zend_op *opline, bool second)
{
    return second ? zend_get_zval_ptr(opline, opline->op2_type, &opline->op2, frame)
                  : zend_get_zval_ptr(opline, opline->op1_type, &opline->op1, frame);
}

void ox_skip_call(zend_execute_data *execute_data, zval *result)
{
    zend_execute_data *call = EX(call);
    EX(call) = call->prev_execute_data;
    zend_vm_stack_free_args(call);
    if (ZEND_CALL_INFO(call) & ZEND_CALL_RELEASE_THIS) {
        OBJ_RELEASE(Z_OBJ(call->This));
    }
    zend_vm_stack_free_call_frame(call);
    if (EX(opline)->result_type == IS_UNUSED) {
        zval_ptr_dtor(result);
    } else {
        ZVAL_COPY_VALUE(EX_VAR(EX(opline)->result.var), result);
    }
    EX(opline)++;
}

void ox_fetch_constant_again(const zend_constant *constant)
{
    zend_execute_data *execute_data = EG(current_execute_data);
    if (execute_data && ZEND_USER_CODE(EX(func)->type) && EX(opline)->opcode == ZEND_FETCH_CONSTANT) {
        ZVAL_COPY(EX_VAR(EX(opline)->result.var), &constant->value);
    }
}

zval *ox_own_property(zend_execute_data *frame, const zend_op *opline)
{
    if (opline->op1_type != IS_UNUSED || opline->op2_type != IS_CONST) {
        return NULL;
    }
    zend_object *object = Z_OBJ(frame->This);
    zend_property_info *info = zend_get_property_info(object->ce, Z_STR_P(RT_CONSTANT(opline, opline->op2)), true);
    bool is_plain = object->handlers == &std_object_handlers && info && info != ZEND_WRONG_PROPERTY_INFO &&
                    !(info->flags & ZEND_ACC_STATIC) && IS_VALID_PROPERTY_OFFSET((int32_t) info->offset);
    return is_plain ? OBJ_PROP(object, info->offset) : NULL;
}

zval *ox_own_static(const zend_op *opline)
{
    bool is_own = opline->op1_type == IS_CONST && opline->op2_type == IS_UNUSED;
    zend_class_entry *class_ = is_own ? zend_fetch_class(NULL, opline->op2.num) : NULL;
    /* Setting up a class's statics could run code. */
    return class_ && CE_STATIC_MEMBERS(class_)
               ? zend_std_get_static_property(class_, Z_STR_P(RT_CONSTANT(opline, opline->op1)), BP_VAR_IS)
               : NULL;
}

void ox_path_of_file_info(zval *out, zval *object)
{
    zend_call_method_with_0_params(Z_OBJ_P(object), spl_ce_SplFileInfo, NULL, "getpathname", out);
}

void ox_refresh_file_status(void)
{
    if (BG(CurrentStatFile) && VCWD_STAT(ZSTR_VAL(BG(CurrentStatFile)), &BG(ssb).sb) != 0) {
        zend_string_release(BG(CurrentStatFile));
        BG(CurrentStatFile) = NULL;
    }
    if (BG(CurrentLStatFile) && VCWD_LSTAT(ZSTR_VAL(BG(CurrentLStatFile)), &BG(lssb).sb) != 0) {
        zend_string_release(BG(CurrentLStatFile));
        BG(CurrentLStatFile) = NULL;
    }
}

void ox_fill_object(zend_object *object, zval *fill)
{
    zval argument, made, *value;
    zend_string *name;
    ZVAL_OBJ(&argument, object);
    call_user_function(NULL, NULL, fill, &made, 1, &argument);
    if (EG(exception)) {
        zend_exception_error(EG(exception), E_ERROR);
        zend_bailout();
    }
    if (Z_TYPE(made) == IS_OBJECT && Z_OBJCE(made) == object->ce) {
        zend_object *source = Z_OBJ(made);
        for (int i = 0; i < object->ce->default_properties_count; i++) {
            zval own = object->properties_table[i];
            object->properties_table[i] = source->properties_table[i];
            source->properties_table[i] = own;
        }
        if (source->properties) {
            ZEND_HASH_FOREACH_STR_KEY_VAL(source->properties, name, value) {
                if (name && Z_TYPE_P(value) != IS_INDIRECT) {
                    Z_TRY_ADDREF_P(value);
                    zend_hash_update(zend_std_get_properties(object), name, value);
                }
            } ZEND_HASH_FOREACH_END();
        }
        GC_ADD_FLAGS(source, IS_OBJ_DESTRUCTOR_CALLED);
    }
    zval_ptr_dtor(&made);
    OBJ_RELEASE(object);
}

void ox_call_when_closed(rsrc_dtor_func_t closed)
{
    static int type;
    if (!type) {
        type = zend_register_list_destructors_ex(closed, NULL, "oxphp", ox_module->module_number);
    }
    zend_register_resource(NULL, type);
}

static void build(const char *name)
{
    zend_auto_global *variable = zend_hash_str_find_ptr(CG(auto_globals), name, strlen(name));
    variable->auto_global_callback(variable->name);
}

static void import_nothing(zval *array)
{
}

HashTable *ox_read_input(const char *authorization)
{
    zval *input = PG(http_globals), *server = &input[TRACK_VARS_SERVER];
    zval *variable = zend_hash_find(&EG(symbol_table), ZSTR_KNOWN(ZEND_STR_AUTOGLOBAL_SERVER));
    zval own_server = *server, own_variable;
    zend_llist headers = SG(sapi_headers).headers;
    void (*import_environment)(zval *) = php_import_environment_variables;

    for (int i = 0; i <= TRACK_VARS_FILES; i++) {
        if (i != TRACK_VARS_ENV) {
            ZVAL_UNDEF(&input[i]);
        }
    }
    PG(during_request_startup) = true;
    php_handle_auth_data(authorization);
    sapi_activate();
    SG(sapi_headers).headers = headers;
    build("_GET");
    /* Sessions record an upload's progress only while this is off. */
    PG(modules_activated) = false;
    build("_POST");
    PG(modules_activated) = true;
    build("_COOKIE");
    build("_FILES");
    build("_REQUEST");

    ZVAL_COPY_VALUE(&own_variable, variable);
    ZVAL_NULL(variable);
    php_import_environment_variables = import_nothing;
    build("_SERVER");
    php_import_environment_variables = import_environment;
    HashTable *variables = Z_ARRVAL_P(server);
    ZVAL_COPY_VALUE(variable, &own_variable);
    *server = own_server;
    PG(during_request_startup) = false;
    return variables;
}
