/* Clears the marks that a fatal error leaves on values which outlive its request. */

#include "shim.h"

/* Recursion guards */

static void unguard(zend_refcounted *counted)
{
    if (GC_IS_RECURSIVE(counted)) {
        GC_UNPROTECT_RECURSION(counted);
    }
}

static bool is_first_visit(zend_refcounted *counted, HashTable *seen)
{
    return GC_REFCOUNT(counted) == 1 || zend_hash_index_add_empty_element(seen, (uintptr_t) counted >> 3);
}

static void unguard_values(zval *values, size_t count, HashTable *seen);

static void unguard_table(HashTable *table, HashTable *seen)
{
    zval *element;
    unguard((zend_refcounted *) table);
    ZEND_HASH_FOREACH_VAL_IND(table, element) {
        unguard_values(element, 1, seen);
    } ZEND_HASH_FOREACH_END();
}

static void unguard_values(zval *values, size_t count, HashTable *seen)
{
    for (size_t i = 0; i < count; i++) {
        zval *value = &values[i];
        if (Z_ISREF_P(value) && is_first_visit(Z_COUNTED_P(value), seen)) {
            value = Z_REFVAL_P(value);
        }
        if (Z_TYPE_INFO_P(value) == IS_ARRAY_EX && is_first_visit(Z_COUNTED_P(value), seen)) {
            unguard_table(Z_ARRVAL_P(value), seen);
        }
    }
}

static void unguard_object(zend_object *object, HashTable *seen)
{
    unguard((zend_refcounted *) object);
    ox_clear_recursion_guards(object);
    unguard_values(object->properties_table, object->ce->default_properties_count, seen);
    if (object->properties) {
        unguard_table(object->properties, seen);
    }
}

/* A callback may have led the function to any value. A parked call that loses its guards to this
 * only notices a cycle one round later. */
void ox_unguard_everything(zend_execute_data *call)
{
    HashTable seen;
    zend_class_entry *class;
    zend_hash_init(&seen, 0, NULL, NULL, true);
    unguard_values(ZEND_CALL_ARG(call, 1), ZEND_CALL_NUM_ARGS(call), &seen);
    unguard_table(&EG(symbol_table), &seen);
    for (uint32_t i = 1; i < EG(objects_store).top; i++) {
        zend_object *object = EG(objects_store).object_buckets[i];
        if (IS_OBJ_VALID(object) && !(OBJ_FLAGS(object) & IS_OBJ_FREE_CALLED)) {
            unguard_object(object, &seen);
        }
    }
    ZEND_HASH_FOREACH_PTR(EG(class_table), class) {
        if (class->default_static_members_count && ZEND_MAP_PTR(class->static_members_table) &&
            CE_STATIC_MEMBERS(class)) {
            unguard_values(CE_STATIC_MEMBERS(class), class->default_static_members_count, &seen);
        }
    } ZEND_HASH_FOREACH_END();
    zend_hash_destroy(&seen);
}

/* Class constants */

void ox_unmark_constants(void)
{
    zend_class_entry *class;
    zend_class_constant *constant;
    ZEND_HASH_FOREACH_PTR(EG(class_table), class) {
        zend_class_mutable_data *own =
            ZEND_MAP_PTR(class->mutable_data) ? ZEND_MAP_PTR_GET_IMM(class->mutable_data) : NULL;
        HashTable *constants = own && own->constants_table ? own->constants_table : &class->constants_table;
        ZEND_HASH_FOREACH_PTR(constants, constant) {
            /* Others may lie in read-only memory. */
            if (ZEND_CLASS_CONST_FLAGS(constant) & OX_CONSTANT_BEING_EVALUATED) {
                ZEND_CLASS_CONST_FLAGS(constant) &= ~OX_CONSTANT_BEING_EVALUATED;
            }
        } ZEND_HASH_FOREACH_END();
    } ZEND_HASH_FOREACH_END();
}
