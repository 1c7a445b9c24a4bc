/* Lists the static properties and function statics that are in use. It only reads. */

#include "statics.h"

#include <zend_closures.h>

static const zval *unless_expression(const zval *initial)
{
    return initial && Z_TYPE_P(initial) != IS_CONSTANT_AST ? initial : NULL;
}

/* The same table holds what a closure has captured, so the opcodes say which are statics. */
static void visit_function(const zend_op_array *code, uintptr_t closure, ox_static_visitor visit,
                           void *data)
{
    if (code->type != ZEND_USER_FUNCTION || !code->static_variables ||
        !ZEND_MAP_PTR(code->static_variables_ptr)) {
        return;
    }
    HashTable *values = ZEND_MAP_PTR_GET(code->static_variables_ptr);
    for (const zend_op *op = code->opcodes; values && op < code->opcodes + code->last; op++) {
        if (op->opcode != ZEND_BIND_STATIC ||
            (op->extended_value & (ZEND_BIND_IMPLICIT | ZEND_BIND_EXPLICIT))) {
            continue;
        }
        zend_string *name = code->vars[EX_VAR_TO_NUM(op->op1.var)];
        ox_static item = {
            .owner = closure ? (uintptr_t) code->opcodes + (closure << 48) : (uintptr_t) values,
            .class_name = code->scope && !closure ? code->scope->name : NULL,
            .function = code,
            .name = name,
            .value = zend_hash_find(values, name),
            .initial = unless_expression(zend_hash_find(code->static_variables, name)),
            .in_closure = closure,
        };
        if (item.value && Z_TYPE_P(item.value) != IS_CONSTANT_AST) {
            visit(data, &item);
        }
    }
}

static void visit_class(zend_class_entry *class_, ox_static_visitor visit, void *data)
{
    zend_string *name;
    zend_property_info *property;
    zend_op_array *method;
    bool has_values = class_->default_static_members_count && ZEND_MAP_PTR(class_->static_members_table);
    zval *values = has_values ? CE_STATIC_MEMBERS(class_) : NULL;
    ZEND_HASH_FOREACH_STR_KEY_PTR(&class_->properties_info, name, property) {
        if (values && (property->flags & ZEND_ACC_STATIC) && property->ce == class_ &&
            Z_TYPE(values[property->offset]) != IS_CONSTANT_AST) {
            visit(data, &(ox_static){
                .owner = (uintptr_t) class_,
                .class_name = class_->name,
                .name = name,
                .value = &values[property->offset],
                .initial = unless_expression(&class_->default_static_members_table[property->offset]),
            });
        }
#if PHP_VERSION_ID >= 80400
        for (int kind = 0; property->hooks && kind < ZEND_PROPERTY_HOOK_COUNT; kind++) {
            if (property->hooks[kind] && property->hooks[kind]->common.scope == class_) {
                visit_function(&property->hooks[kind]->op_array, 0, visit, data);
            }
        }
#endif
    } ZEND_HASH_FOREACH_END();
    ZEND_HASH_FOREACH_PTR(&class_->function_table, method) {
        if (method->scope == class_) {
            visit_function(method, 0, visit, data);
        }
    } ZEND_HASH_FOREACH_END();
}

void ox_visit_statics(ox_static_visitor visit, void *data)
{
    zend_class_entry *class_;
    zend_op_array *function;
    ZEND_HASH_FOREACH_PTR(EG(class_table), class_) {
        if (class_->type == ZEND_USER_CLASS && (class_->ce_flags & ZEND_ACC_LINKED)) {
            visit_class(class_, visit, data);
        }
    } ZEND_HASH_FOREACH_END();
    ZEND_HASH_FOREACH_PTR(EG(function_table), function) {
        visit_function(function, 0, visit, data);
    } ZEND_HASH_FOREACH_END();
    for (uint32_t handle = 1; handle < EG(objects_store).top; handle++) {
        zend_object *object = EG(objects_store).object_buckets[handle];
        if (IS_OBJ_VALID(object) && object->ce == zend_ce_closure) {
            const zend_op_array *code = &zend_get_closure_method_def(object)->op_array;
            if (!(code->fn_flags & ZEND_ACC_FAKE_CLOSURE)) {
                visit_function(code, handle, visit, data);
            }
        }
    }
}
