/* Tells what a request made from what the bootstrap made, which needs the engine's macros. */

#include "shim.h"

#include <ext/pcre/php_pcre.h>
#include <ext/random/php_random.h>
#include <zend_closures.h>

static struct {
    uint32_t objects, persistent;
    zend_long resources;
} boot = {.objects = 1};

#define OBJECTS EG(objects_store)

/* The server's own fiber is reused only while nothing else refers to it. */
static bool is_to_pin(zend_object *object)
{
    return IS_OBJ_VALID(object) &&
           !(object->ce == zend_ce_fiber && (OBJ_FLAGS(object) & IS_OBJ_DESTRUCTOR_CALLED));
}

/* A pinned object is never freed, so the handles below boot.objects are never used again. */
void ox_pin_boot(void)
{
    boot.objects = OBJECTS.top;
    OBJECTS.free_list_head = -1;
    for (uint32_t i = 1; i < boot.objects; i++) {
        if (is_to_pin(OBJECTS.object_buckets[i])) {
            GC_ADDREF(OBJECTS.object_buckets[i]);
        }
    }
    boot.resources = EG(regular_list).nNextFreeElement;
    zend_hash_rehash(&EG(persistent_list));
    boot.persistent = EG(persistent_list).nNumUsed;
}

void ox_unpin_boot(void)
{
    for (uint32_t i = 1; i < boot.objects; i++) {
        if (is_to_pin(OBJECTS.object_buckets[i])) {
            GC_DELREF(OBJECTS.object_buckets[i]);
        }
    }
    boot.objects = 1;
}

static int release_sole_object(zval *global)
{
    ZVAL_DEINDIRECT(global);
    bool sole = Z_TYPE_P(global) == IS_OBJECT && Z_REFCOUNT_P(global) == 1;
    return sole ? ZEND_HASH_APPLY_REMOVE : ZEND_HASH_APPLY_KEEP;
}

/* Follows shutdown_destructors(). A pinned object is never a global's alone. */
void ox_destruct_request(bool run_destructors)
{
    for (uint32_t globals = 0; run_destructors && globals != zend_hash_num_elements(&EG(symbol_table));) {
        globals = zend_hash_num_elements(&EG(symbol_table));
        zend_hash_reverse_apply(&EG(symbol_table), release_sole_object);
    }
    EG(flags) |= EG_FLAGS_OBJECT_STORE_NO_REUSE;
    for (uint32_t i = boot.objects; i < OBJECTS.top && !EG(exception); i++) {
        zend_object *object = OBJECTS.object_buckets[i];
        if (!IS_OBJ_VALID(object) || (OBJ_FLAGS(object) & IS_OBJ_DESTRUCTOR_CALLED)) {
            continue;
        }
        GC_ADD_FLAGS(object, IS_OBJ_DESTRUCTOR_CALLED);
        if (run_destructors &&
            (object->handlers->dtor_obj != zend_objects_destroy_object || object->ce->destructor)) {
            GC_ADDREF(object);
            object->handlers->dtor_obj(object);
            GC_DELREF(object);
        }
    }
}

/* Follows zend_shutdown_executor_values(), for all that may own something outside the process. */
void ox_close_request(void)
{
    EG(flags) |= EG_FLAGS_IN_RESOURCE_SHUTDOWN;
    for (uint32_t i = EG(regular_list).nNumUsed; i-- > 0;) {
        zval *entry = ZEND_HASH_ELEMENT(&EG(regular_list), i);
        if (Z_TYPE_P(entry) == IS_UNDEF) {
            continue;
        } else if (Z_RES_HANDLE_P(entry) < boot.resources) {
            break;
        }
        GC_ADDREF(Z_RES_P(entry));
        zend_list_close(Z_RES_P(entry));
    }
    ox_destruct_request(false);
    EG(active) = false;
    for (uint32_t i = OBJECTS.top; i-- > boot.objects;) {
        zend_object *object = OBJECTS.object_buckets[i];
        if (IS_OBJ_VALID(object) && !(OBJ_FLAGS(object) & IS_OBJ_FREE_CALLED) &&
            object->handlers->free_obj != zend_object_std_dtor && object->ce != zend_ce_closure) {
            GC_ADD_FLAGS(object, IS_OBJ_FREE_CALLED);
            GC_ADDREF(object);
            object->handlers->free_obj(object);
        }
    }
    while (EG(persistent_list).nNumUsed > boot.persistent) {
        zend_hash_del_bucket(&EG(persistent_list), EG(persistent_list).arData + EG(persistent_list).nNumUsed - 1);
    }
    EG(active) = true;
}

void ox_evaluate(zval *out, const char *code, size_t len)
{
    zend_string *source = zend_string_init(code, len, false);
    zend_op_array *script = zend_compile_string(source, "preset", ZEND_COMPILE_POSITION_AFTER_OPEN_TAG);
    zend_string_release(source);
    if (script) {
        zend_execute(script, out);
        destroy_op_array(script);
        efree(script);
    }
}

/* A block that fills a chunk shrinks in place, and its first page keeps the chunk from being freed. */
void ox_reserve_heap(int chunks)
{
    while (chunks-- > 0) {
        void *anchor = erealloc(emalloc(ZEND_MM_MAX_LARGE_SIZE), ZEND_MM_PAGE_SIZE);
        (void) anchor;
    }
}

uint32_t *ox_renew_mt_rand(size_t *size)
{
    bool *seeded;
    php_random_status_state_mt19937 *mt = ox_mt_rand_state(size, &seeded);
    *seeded = true;
    *size = sizeof mt->state;
    mt->count = 0;
    mt->mode = MT_RAND_MT19937;
    return mt->state;
}

void ox_mark_plain_objects(void)
{
    for (uint32_t i = 1; i < OBJECTS.top; i++) {
        zend_object *object = OBJECTS.object_buckets[i];
        if (IS_OBJ_VALID(object) && object->handlers->dtor_obj == zend_objects_destroy_object &&
            !object->ce->destructor) {
            GC_ADD_FLAGS(object, IS_OBJ_DESTRUCTOR_CALLED);
        }
    }
}

void ox_declare_cached_class(zend_string *key, zend_class_entry *class_)
{
    if (zend_hash_add_ptr(EG(class_table), key, class_) && zend_observer_class_linked_observed &&
        (class_->ce_flags & ZEND_ACC_LINKED)) {
        _zend_observer_class_linked_notify(class_, key);
    }
}

void **ox_process_pointers(size_t *count)
{
    *count = CG(map_ptr_last);
    /* Offsets into the table begin at 1. */
    return ZEND_MAP_PTR_OFFSET2PTR(1);
}

void *ox_run_time_cache(zend_op_array *code)
{
    return RUN_TIME_CACHE(code);
}

bool ox_is_plain_property(uintptr_t offset)
{
    return IS_VALID_PROPERTY_OFFSET(offset);
}

bool ox_compile_pattern(const char *pattern, size_t len)
{
    zend_string *string = zend_string_init_interned(pattern, len, false);
    return pcre_get_compiled_regex_cache(string) != NULL;
}

bool ox_is_literal(const zend_string *string)
{
    return ZSTR_IS_INTERNED(string) && (GC_FLAGS(string) & IS_STR_PERMANENT);
}
