/* What a fatal error leaves half done in values that outlive its request. Marks are cleared here.
 * What cannot be reached is noted, and costs the process. */

#include "shim.h"

const char *ox_damage;

static bool is_among(const zend_string *name, const char *const *list)
{
    while (*list && strcmp(ZSTR_VAL(name), *list) != 0) {
        list++;
    }
    return *list != NULL;
}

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
#ifdef ZEND_GUARD_RECURSION_JSON
    uint32_t *guard = zend_get_recursion_guard(object);
    if (guard) {
        *guard &= ~(ZEND_GUARD_RECURSION_JSON | ZEND_GUARD_RECURSION_DEBUG | ZEND_GUARD_RECURSION_EXPORT);
    }
#endif
    unguard_values(object->properties_table, object->ce->default_properties_count, seen);
    if (object->properties) {
        unguard_table(object->properties, seen);
    }
}

/* A callback may have led the function to any value. A parked call that loses its guards to this
 * only notices a cycle one round later. */
static void unguard_everything(zend_execute_data *call)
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

/* As in zend_constants.c. With it, a constant counts as one that refers to itself. */
#define BEING_EVALUATED 0x80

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
            if (ZEND_CLASS_CONST_FLAGS(constant) & BEING_EVALUATED) {
                ZEND_CLASS_CONST_FLAGS(constant) &= ~BEING_EVALUATED;
            }
        } ZEND_HASH_FOREACH_END();
    } ZEND_HASH_FOREACH_END();
}

/* The cycle collector, which never runs again if it is left in the middle */

unsigned ox_collections;
static int (*next_collector)(void);

int (*ox_collect_elsewhere)(void);

static int collect_cycles(void)
{
    if (ox_collect_elsewhere && ox_containing && !ox_collections) {
        int collected = ox_collect_elsewhere();
        if (collected >= 0) {
            return collected;
        }
    }
    ox_collections++;
    int collected = next_collector();
    ox_collections--;
    return collected;
}

bool ox_is_collecting(void)
{
#if PHP_VERSION_ID >= 80400
    /* Only a contained fatal error corrects the count. */
    zend_gc_status status;
    return ox_collections && (zend_gc_get_status(&status), status.active);
#else
    return false; /* The engine refuses to switch there. */
#endif
}

void ox_watch_collector(void)
{
    next_collector = gc_collect_cycles;
    gc_collect_cycles = collect_cycles;
}

/* Frames */

static void inspect_builtin(zend_execute_data *frame, bool calls_back)
{
    static const char *const guarding[] = {
        "json_encode", "var_dump", "debug_zval_dump", "print_r", "var_export", "array_walk_recursive",
        "http_build_query", "filter_var", "filter_var_array", NULL,
    };
    static const char *const locking[] = {"ArrayObject", "ArrayIterator", "SplHeap", "SplPriorityQueue", NULL};
    zend_class_entry *class = frame->func->common.scope;
    zend_string *name = frame->func->common.function_name;
    if (name && !class && is_among(name, guarding)) {
        unguard_everything(frame);
    } else if (calls_back && class && is_among(class->name, locking)) {
        ox_damage = "inside a callback of an SPL container, which stays locked";
    }
}

/* The object is not marked as lazy meanwhile, but is still listed. The initializer may have changed
 * its one argument, so another task's object can be taken for it. */
static bool initializes_lazy_object(zend_execute_data *frame)
{
#if PHP_VERSION_ID >= 80400
    if (!(ZEND_CALL_INFO(frame) & ZEND_CALL_TOP) || ZEND_CALL_NUM_ARGS(frame) != 1) {
        return false;
    }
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

void ox_inspect_failed_frame(zend_execute_data *frame, bool calls_back)
{
    if (initializes_lazy_object(frame)) {
        ox_damage = "inside the initializer of a lazy object, which stays half made";
    }
    if (!ZEND_USER_CODE(frame->func->type)) {
        inspect_builtin(frame, calls_back);
        return;
    }
    if (!calls_back) {
        return;
    }
    const zend_op *opline = frame->opline;
    if (opline->opcode == ZEND_DECLARE_CLASS || opline->opcode == ZEND_DECLARE_CLASS_DELAYED) {
        /* Its name is taken, so it can be neither used nor loaded again. */
        ox_damage = "in the middle of a class declaration";
    } else if (opline->opcode == ZEND_INCLUDE_OR_EVAL &&
               (opline->extended_value == ZEND_INCLUDE_ONCE || opline->extended_value == ZEND_REQUIRE_ONCE)) {
        ox_damage = "inside a file that is included only once";
    }
}
