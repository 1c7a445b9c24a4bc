/* Where user code keeps its statics. These only read, and return null if there is none in use. */

#include "versions.h"
#include <zend_closures.h>

HashTable *ox_function_statics(const zend_op_array *code);
zval *ox_class_statics(const zend_class_entry *class_);
/* The name of the static that this opcode declares. */
zend_string *ox_bound_static(const zend_op_array *code, const zend_op *op);
