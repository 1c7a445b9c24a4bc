#pragma once

#include <php.h>

typedef struct {
    /* With `name`, it tells this static from every other. */
    uintptr_t owner;
    /* Either may be null. */
    const zend_string *class_name;
    const zend_op_array *function;
    const zend_string *name;
    const zval *value;
    /* Null if it depends on an expression. */
    const zval *initial;
    bool in_closure;
} ox_static;

typedef void (*ox_static_visitor)(void *data, const ox_static *item);

void ox_visit_statics(ox_static_visitor visit, void *data);
