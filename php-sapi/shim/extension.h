/* Calls, objects and values, for the functions and classes that Rust declares. Unless it says
 * otherwise, each of these may bail out. */

#include "versions.h"

enum { OX_MAX_PARAMETERS = 8 };

enum {
    OX_NULL = MAY_BE_NULL,
    OX_FALSE = MAY_BE_FALSE,
    OX_BOOL = MAY_BE_BOOL,
    OX_INT = MAY_BE_LONG,
    OX_FLOAT = MAY_BE_DOUBLE,
    OX_STRING = MAY_BE_STRING,
    OX_ARRAY = MAY_BE_ARRAY,
    OX_OBJECT = MAY_BE_OBJECT,
    OX_MIXED = MAY_BE_ANY,
    OX_CALLABLE = MAY_BE_CALLABLE,
    OX_ITERABLE = _ZEND_TYPE_ITERABLE_BIT,
    OX_VOID = MAY_BE_VOID,
    OX_NEVER = MAY_BE_NEVER,
    OX_STATIC = MAY_BE_STATIC,
};

enum {
    OX_PUBLIC = ZEND_ACC_PUBLIC,
    OX_PROTECTED = ZEND_ACC_PROTECTED,
    OX_PRIVATE = ZEND_ACC_PRIVATE,
    OX_STATIC_METHOD = ZEND_ACC_STATIC,
    OX_ABSTRACT = ZEND_ACC_ABSTRACT,
    OX_FINAL = ZEND_ACC_FINAL,
    OX_INTERFACE = ZEND_ACC_INTERFACE,
};

/* A literal, unless it names a class constant. */
typedef struct {
    zval literal;
    zend_string *class_name;
    zend_string *constant;
} ox_default;

/* The engine carries this along as the default of the return value, which nothing else reads. */
typedef struct {
    /* It passes for an interned string, which the engine would not free. */
    zend_refcounted header;
    const void *body;
    /* A bit for each parameter that its body checks. One that is missing is null. */
    uint32_t unchecked;
    ox_default defaults[OX_MAX_PARAMETERS];
} ox_function;

typedef struct {
    zval *arguments[OX_MAX_PARAMETERS];
    uint32_t count;
    zval *rest;
    uint32_t rest_count;
    /* Undefined outside an instance method. */
    zval this_;
} ox_call;

/* Room for the box that holds an object's Rust state. Zeroed means none. */
typedef struct {
    void *words[2];
} ox_state;

/* None of these bails out. They return false to have the shim do it. */
typedef struct {
    bool (*call)(const void *body, const ox_call *call, zval *result);
    bool (*drop_state)(ox_state *state);
    bool (*trace_state)(const ox_state *state, zend_get_gc_buffer *buffer);
} ox_extension_hooks;

/* One for this version of PHP, with no name and no hooks. */
zend_module_entry ox_blank_module(void);

/* Declaring, during module start-up only. */
void ox_extension_startup(const ox_extension_hooks *hooks);
void ox_dispatch(zend_execute_data *execute_data, zval *return_value);
/* `classes` is null, or names with `|` between them that stay valid for ever. */
zend_type ox_type(const char *classes, uint32_t mask, bool variadic);
/* For a function of that table which has been declared with ox_dispatch(). */
void ox_attach_body(HashTable *functions, const char *name, ox_function *body);
bool ox_declare_functions(const zend_function_entry *functions);
zend_class_entry *ox_declare_class(const char *name, size_t len, uint32_t flags, bool with_state,
                                   zend_class_entry *parent, const zend_function_entry *methods);
zend_class_entry *ox_declare_enum(const char *name, bool backed);
/* `number` counts only in a backed enum. */
void ox_declare_case(zend_class_entry *enum_, const char *name, zend_long number);
void ox_reserve_interface(zend_class_entry *interface);
void ox_declare_readonly(zend_class_entry *class_, const char *name, size_t len, uint32_t type);
void ox_declare_attribute(zend_class_entry *class_, bool repeatable);
void ox_implement(zend_class_entry *class_, zend_class_entry *interface);
void ox_declare_constant(zend_class_entry *class_, const char *name, size_t len, zval *value);
zend_string *ox_permanent_string(const char *data, size_t len);
void ox_permanent_string_value(zval *out, const char *data, size_t len);

/* These never bail out. */
ox_state *ox_state_of(const zval *value);
bool ox_is_instance(const zval *value, const zend_class_entry *class_);
void ox_share_string(zval *out, zend_string *string);
void ox_empty_array(zval *out);
zval *ox_array_find(const zval *array, const char *name, size_t len, zend_long index);
bool ox_take_exception(zval *out);

void ox_release(zval *value);
void ox_trace(zend_get_gc_buffer *buffer, zval *value);
void ox_string(zval *out, const char *data, size_t len);
void ox_instantiate(zval *out, zend_class_entry *class_);
void ox_assign_reference(zval *reference, zend_long value);
/* How many bytes an object of this built-in class has before its zend_object. Only between requests. */
size_t ox_native_size(zend_class_entry *class_);
/* With a null `name` the key is `index`. A new slot holds null. */
zval *ox_array_slot(zval *array, const char *name, size_t len, zend_long index);
/* Returns null if the highest index is taken. */
zval *ox_array_append(zval *array);
void ox_array_remove(zval *array, const char *name, size_t len, zend_long index);

void ox_call_value(zval *out, zval *callable, zval *arguments, uint32_t count);
/* Passes `argument` by reference, and leaves in it what the callee has. */
void ox_call_with_reference(zval *out, zval *callable, zval *argument);
void ox_call_method(zval *out, zval *object, const char *name, size_t len, zval *arguments,
                    uint32_t count);
void ox_native_closure(zval *out, zif_handler handler);
uint32_t ox_call_site(zval *file);
void ox_to_closure(zval *out, zval *callable);
void ox_warn(const char *message, size_t len);
void ox_throw_new(zend_class_entry *class_, const char *message, size_t len);
void ox_throw(zval *exception);

/* Cases count from 0, in the order of their declaration. */
void ox_enum_case(zval *out, zend_class_entry *enum_, uint32_t position);
/* Never bails out. */
zend_long ox_enum_number(const zval *backed_case);
