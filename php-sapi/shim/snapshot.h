/* The engine's side of a snapshot. Include it through shim.h. */

/* Every object, resource and global that exists now is the bootstrap's, until ox_unpin_boot(). */
void ox_pin_boot(void);
void ox_unpin_boot(void);

/* These two treat the request's own values as php_request_shutdown() would. They may bail out. */
void ox_destruct_request(bool run_destructors);
void ox_close_request(void);

/* Runs code as eval() does. May bail out. */
void ox_evaluate(zval *out, const char *code, size_t len);

/* Leaves this many empty chunks in the heap. May bail out. */
void ox_reserve_heap(int chunks);

/* The words of mt_rand()'s state, which the caller must fill. */
uint32_t *ox_renew_mt_rand(size_t *size);

/* Marks the objects that have no destructor as destructed, as the end of each request would. */
void ox_mark_plain_objects(void);

/* Does nothing if the key is taken. May bail out. */
void ox_declare_cached_class(zend_string *key, zend_class_entry *class_);

/* What OPcache's classes, functions and names keep in this process. */
void **ox_process_pointers(size_t *count);

/* Null until the function is first called. */
void *ox_run_time_cache(zend_op_array *code);

/* Whether a cached offset is that of a declared property without hooks. */
bool ox_is_plain_property(uintptr_t offset);

/* Returns whether it worked. May bail out. */
bool ox_compile_pattern(const char *pattern, size_t len);

/* Whether the string is one of those that OPcache holds for compiled code. */
bool ox_is_literal(const zend_string *string);
