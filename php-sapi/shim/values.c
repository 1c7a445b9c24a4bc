#include "extension.h"

#include <zend_closures.h>
#include <zend_enum.h>
#include <zend_exceptions.h>
#include <zend_fibers.h>
#include <zend_interfaces.h>

/* The Rust code around a drop does not expect a destructor to park. */
void ox_release(zval *value)
{
    if (OX_DESTRUCTORS_MAY_SWITCH && Z_REFCOUNTED_P(value) && Z_REFCOUNT_P(value) == 1 &&
        Z_TYPE_P(value) != IS_STRING) {
        zend_fiber_switch_block();
        zval_ptr_dtor(value);
        zend_fiber_switch_unblock();
        return;
    }
    zval_ptr_dtor(value);
}

void ox_trace(zend_get_gc_buffer *buffer, zval *value)
{
    zend_get_gc_buffer_add_zval(buffer, value);
}

void ox_string(zval *out, const char *data, size_t len)
{
    ZVAL_STRINGL_FAST(out, data, len);
}

void ox_share_string(zval *out, zend_string *string)
{
    ZVAL_STR_COPY(out, string);
}

void ox_instantiate(zval *out, zend_class_entry *class_)
{
    object_init_ex(out, class_);
}

bool ox_is_instance(const zval *value, const zend_class_entry *class_)
{
    return Z_TYPE_P(value) == IS_OBJECT && instanceof_function(Z_OBJCE_P(value), class_);
}

void ox_assign_reference(zval *reference, zend_long value)
{
    ZEND_TRY_ASSIGN_REF_LONG(reference, value);
}

/* The engine has a store of objects only inside a request. */
size_t ox_native_size(zend_class_entry *class_)
{
    zend_objects_store store = EG(objects_store);
    zend_objects_store_init(&EG(objects_store), 2);
    zend_object *object = class_->create_object ? class_->create_object(class_) : zend_objects_new(class_);
    size_t size = object->handlers->offset;
    efree((char *) object - size);
    zend_objects_store_destroy(&EG(objects_store));
    EG(objects_store) = store;
    return size;
}

/* Enums */

void ox_enum_case(zval *out, zend_class_entry *enum_, uint32_t position)
{
    ZEND_ASSERT(position < zend_hash_num_elements(&enum_->constants_table));
    ZVAL_OBJ_COPY(out, zend_enum_get_case(enum_, enum_->constants_table.arData[position].key));
}

zend_long ox_enum_number(const zval *backed_case)
{
    return Z_LVAL_P(zend_enum_fetch_case_value(Z_OBJ_P(backed_case)));
}

/* Arrays */

void ox_empty_array(zval *out)
{
    ZVAL_EMPTY_ARRAY(out);
}

zval *ox_array_find(const zval *array, const char *name, size_t len, zend_long index)
{
    HashTable *table = Z_ARRVAL_P(array);
    return name ? zend_symtable_str_find(table, name, len) : zend_hash_index_find(table, index);
}

zval *ox_array_slot(zval *array, const char *name, size_t len, zend_long index)
{
    SEPARATE_ARRAY(array);
    if (!name) {
        return zend_hash_index_lookup(Z_ARRVAL_P(array), index);
    }
    zval *slot = ox_array_find(array, name, len, 0);
    return slot ? slot
                : zend_symtable_str_update(Z_ARRVAL_P(array), name, len, &EG(uninitialized_zval));
}

zval *ox_array_append(zval *array)
{
    SEPARATE_ARRAY(array);
    return zend_hash_next_index_insert(Z_ARRVAL_P(array), &EG(uninitialized_zval));
}

void ox_array_remove(zval *array, const char *name, size_t len, zend_long index)
{
    SEPARATE_ARRAY(array);
    if (name) {
        zend_symtable_str_del(Z_ARRVAL_P(array), name, len);
    } else {
        zend_hash_index_del(Z_ARRVAL_P(array), index);
    }
}

/* Calls into PHP */

static void settle(zval *result)
{
    if (Z_ISUNDEF_P(result)) {
        ZVAL_NULL(result);
    } else if (Z_ISREF_P(result)) {
        zend_unwrap_reference(result);
    }
}

void ox_call_value(zval *out, zval *callable, zval *arguments, uint32_t count)
{
    call_user_function(NULL, NULL, callable, out, count, arguments);
    settle(out);
}

void ox_call_with_reference(zval *out, zval *callable, zval *argument)
{
    zval reference;
    ZVAL_NEW_REF(&reference, argument);
    ZVAL_NULL(argument);
    ox_call_value(out, callable, &reference, 1);
    ZVAL_COPY(argument, Z_REFVAL(reference));
    zval_ptr_dtor(&reference);
}

void ox_call_method(zval *out, zval *object, const char *name, size_t len, zval *arguments,
                    uint32_t count)
{
    zend_class_entry *class_ = Z_OBJCE_P(object);
    zend_function *method = zend_hash_str_find_ptr_lc(&class_->function_table, name, len);
    if (!method || (method->common.fn_flags & ZEND_ACC_ABSTRACT)) {
        zend_throw_error(NULL, "Call to undefined method %s::%.*s()", ZSTR_VAL(class_->name),
                         (int) len, name);
        return;
    }
    zend_object *this_ = method->common.fn_flags & ZEND_ACC_STATIC ? NULL : Z_OBJ_P(object);
    zend_call_known_function(method, this_, class_, out, count, arguments, NULL);
    settle(out);
}

void ox_native_closure(zval *out, zif_handler handler)
{
    zend_function function = {.internal_function = {
        .type = ZEND_INTERNAL_FUNCTION,
        .function_name = ZSTR_KNOWN(ZEND_STR_MAGIC_INVOKE),
        .handler = handler,
    }};
    zend_create_closure(out, &function, NULL, NULL, NULL);
}

uint32_t ox_call_site(zval *file)
{
    zend_string *name = zend_get_executed_filename_ex();
    if (name) {
        ZVAL_STR_COPY(file, name);
    }
    return zend_get_executed_lineno();
}

void ox_to_closure(zval *out, zval *callable)
{
    if (ox_is_instance(callable, zend_ce_closure)) {
        ZVAL_COPY(out, callable);
        return;
    }
    zend_call_method_with_1_params(NULL, zend_ce_closure, NULL, "fromcallable", out, callable);
    settle(out);
}

/* Errors */

void ox_warn(const char *message, size_t len)
{
    php_error_docref(NULL, E_WARNING, "%.*s", (int) len, message);
}

/* `exit` and the destruction of a fiber travel as exceptions too, and must go on. */
bool ox_take_exception(zval *out)
{
    zend_object *exception = EG(exception);
    if (!exception || !instanceof_function(exception->ce, zend_ce_throwable)) {
        return false;
    }
    ZVAL_OBJ_COPY(out, exception);
    zend_clear_exception();
    return true;
}

void ox_throw_new(zend_class_entry *class_, const char *message, size_t len)
{
    zval exception, text;
    if (object_init_ex(&exception, class_) == SUCCESS) {
        ZVAL_STRINGL(&text, message, len);
        zend_update_property_ex(class_, Z_OBJ(exception), ZSTR_KNOWN(ZEND_STR_MESSAGE), &text);
        zval_ptr_dtor(&text);
        zend_throw_exception_object(&exception);
    }
}

void ox_throw(zval *exception)
{
    Z_ADDREF_P(exception);
    zend_throw_exception_object(exception);
}
