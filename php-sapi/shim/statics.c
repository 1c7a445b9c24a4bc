#include "statics.h"

HashTable *ox_function_statics(const zend_op_array *code)
{
    bool has_table = code->static_variables && ZEND_MAP_PTR(code->static_variables_ptr);
    return has_table ? ZEND_MAP_PTR_GET(code->static_variables_ptr) : NULL;
}

zval *ox_class_statics(const zend_class_entry *class_)
{
    bool has_table = class_->default_static_members_count && ZEND_MAP_PTR(class_->static_members_table);
    return has_table ? CE_STATIC_MEMBERS(class_) : NULL;
}

/* The same table holds what a closure has captured, so the opcodes say which are statics. */
zend_string *ox_bound_static(const zend_op_array *code, const zend_op *op)
{
    bool binds = op->opcode == ZEND_BIND_STATIC && !(op->extended_value & (ZEND_BIND_IMPLICIT | ZEND_BIND_EXPLICIT));
    return binds ? code->vars[EX_VAR_TO_NUM(op->op1.var)] : NULL;
}
