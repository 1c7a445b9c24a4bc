/* The macros needed to take a closure apart, and to compile a file without running it. */

#include "versions.h"
#include <zend_closures.h>

typedef struct {
    zend_function *function;
    zend_class_entry *called_scope;
    zend_object *this_;
} ox_closure;

void ox_open_closure(const zval *value, ox_closure *closure);

/* The closure's place for what `binding` reads, or null unless that opcode reads a capture. */
Bucket *ox_capture(zend_op_array *closure, const zend_op *binding);

/* The name in lower case, then the key under which the class waits. */
zval *ox_declared_names(const zend_op *declaration);
zend_string *ox_declared_parent(const zend_op *declaration);

/* These may bail out. */
zend_class_entry *ox_load_class(const char *name, size_t len);

/* Reports nothing, and does not count as an include. Returns null if the file cannot be had. */
zend_op_array *ox_compile_quietly(zend_op_array *(*compile)(zend_file_handle *, int),
                                  const char *path, size_t len);

/* Compiles a file less its top-level functions and classes. `compile` must not cache. */
zend_op_array *ox_compile_statements(zend_op_array *(*compile)(zend_file_handle *, int),
                                     zend_file_handle *file, int type);
