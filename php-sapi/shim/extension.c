#include "extension.h"

#include <zend_attributes.h>
#include <zend_enum.h>
#include <zend_interfaces.h>

static ox_extension_hooks hooks;

/* Calls from PHP */

static bool is_of_listed_class(const zval *argument, zend_type type)
{
    const zend_type *member;
    ZEND_TYPE_FOREACH(type, member) {
        if (ZEND_TYPE_HAS_NAME(*member)) {
            zend_class_entry *class_ =
                zend_lookup_class_ex(ZEND_TYPE_NAME(*member), NULL, ZEND_FETCH_CLASS_NO_AUTOLOAD);
            if (class_ && ox_is_instance(argument, class_)) {
                return true;
            }
        }
    } ZEND_TYPE_FOREACH_END();
    return false;
}

/* Coerces the argument in place, or throws. */
static bool accept_argument(zval *argument, zend_type type, uint32_t position)
{
    uint32_t mask = ZEND_TYPE_PURE_MASK(type);
    if (ZEND_TYPE_CONTAINS_CODE(type, Z_TYPE_P(argument)) ||
        (Z_TYPE_P(argument) == IS_OBJECT && is_of_listed_class(argument, type))) {
        return true;
    }
    if (mask & MAY_BE_CALLABLE) {
        char *error = NULL;
        if (zend_is_callable_ex(argument, NULL, 0, NULL, NULL, &error)) {
            return !EG(exception);
        }
        (mask & MAY_BE_NULL ? zend_wrong_callback_or_null_error
                            : zend_wrong_callback_error)(position, error);
        return false;
    }
    bool strict = ZEND_ARG_USES_STRICT_TYPES();
    /* Only built-in functions take null for a scalar. */
    if (Z_TYPE_P(argument) == IS_NULL ? !strict && ox_coerce_null(argument, mask, position)
                                      : zend_verify_scalar_type_hint(mask, argument, strict, false)) {
        return !EG(exception);
    }
    if (!EG(exception)) {
        zend_string *wanted = zend_type_to_string(type);
        zend_argument_type_error(position, "must be of type %s, %s given", ZSTR_VAL(wanted),
                                 zend_zval_value_name(argument));
        zend_string_release(wanted);
    }
    return false;
}

void ox_dispatch(zend_execute_data *execute_data, zval *return_value)
{
    zend_internal_function *declared = &EX(func)->internal_function;
    ox_function *function = (ox_function *) declared->arg_info[-1].default_value;
    uint32_t given = EX_NUM_ARGS(), fixed = declared->num_args;
    uint32_t most = declared->fn_flags & ZEND_ACC_VARIADIC ? (uint32_t) -1 : fixed;
    uint32_t least = declared->required_num_args;
    while (least > given && function->unchecked & 1u << (least - 1)) {
        least--;
    }
    if (given < least || given > most) {
        zend_wrong_parameters_count_error(declared->required_num_args, most);
        return;
    }
    /* __call() has the flag too, but gets those arguments in its array. */
    if (most != fixed && (EX_CALL_INFO() & ZEND_CALL_HAS_EXTRA_NAMED_PARAMS)) {
        zend_unexpected_extra_named_error();
        return;
    }
    zval *passed = ZEND_CALL_ARG(execute_data, 1);
    for (uint32_t i = 0; i < given; i++) {
        if (!(function->unchecked & 1u << MIN(i, fixed)) &&
            !accept_argument(&passed[i], declared->arg_info[MIN(i, fixed)].type, i + 1)) {
            return;
        }
    }

    /* Field by field, since zeroing all of it is slow. */
    ox_call call;
    call.count = fixed;
    call.rest_count = given - MIN(given, fixed);
    call.rest = passed + given - call.rest_count;
    for (uint32_t i = 0; i < fixed; i++) {
        ox_default *omitted = &function->defaults[i];
        if (i < given) {
            call.arguments[i] = &passed[i];
        } else if (!omitted->constant) {
            call.arguments[i] = &omitted->literal;
        } else if (!(call.arguments[i] = zend_get_class_constant_ex(
                         omitted->class_name, omitted->constant, declared->scope, 0))) {
            return;
        }
    }
    if (Z_TYPE(EX(This)) == IS_OBJECT) {
        ZVAL_OBJ(&call.this_, Z_OBJ(EX(This)));
    } else {
        ZVAL_UNDEF(&call.this_);
    }
    if (!hooks.call(function->body, &call, return_value)) {
        zend_bailout();
    }
}

/* Objects with Rust state */

typedef struct {
    ox_state state;
    zend_object std;
} stateful_object;

static zend_object_handlers uncloneable, cloneable;

static ox_state *state_of(zend_object *object)
{
    return (ox_state *) ((char *) object - offsetof(stateful_object, std));
}

static zend_object *create_object(zend_class_entry *class_)
{
    stateful_object *object = zend_object_alloc(sizeof *object, class_);
    zend_object_std_init(&object->std, class_);
    object->std.handlers = class_->clone ? &cloneable : &uncloneable;
    object_properties_init(&object->std, class_);
    return &object->std;
}

static void free_object(zend_object *object)
{
    if (!hooks.drop_state(state_of(object))) {
        zend_bailout();
    }
    zend_object_std_dtor(object);
}

/* The copy has no state. Its __clone() decides what becomes of it. */
static zend_object *clone_object(zend_object *original)
{
    zend_object *copy = create_object(original->ce);
    zend_objects_clone_members(copy, original);
    return copy;
}

static zend_function *get_constructor(zend_object *object)
{
    if (!object->ce->constructor && (object->ce->ce_flags & ZEND_ACC_FINAL) &&
        object->ce->type == ZEND_INTERNAL_CLASS) {
        zend_throw_error(NULL, "Cannot directly construct %s", ZSTR_VAL(object->ce->name));
    }
    return zend_std_get_constructor(object);
}

static HashTable *get_gc(zend_object *object, zval **table, int *count)
{
    HashTable *properties = zend_std_get_gc(object, table, count);
    zend_get_gc_buffer *buffer = zend_get_gc_buffer_create();
    for (int i = 0; i < *count; i++) {
        zend_get_gc_buffer_add_zval(buffer, &(*table)[i]);
    }
    if (!hooks.trace_state(state_of(object), buffer)) {
        zend_bailout();
    }
    zend_get_gc_buffer_use(buffer, table, count);
    return properties;
}

/* The standard comparison sees only properties, and would find all instances equal. */
static int compare(zval *left, zval *right)
{
    ZEND_COMPARE_OBJECTS_FALLBACK(left, right);
    return Z_OBJ_P(left) == Z_OBJ_P(right) ? 0 : ZEND_UNCOMPARABLE;
}

ox_state *ox_state_of(const zval *value)
{
    bool stateful = Z_TYPE_P(value) == IS_OBJECT && Z_OBJ_HT_P(value)->free_obj == free_object;
    return stateful ? state_of(Z_OBJ_P(value)) : NULL;
}

/* Declaring */

zend_module_entry ox_blank_module(void)
{
    return (zend_module_entry){STANDARD_MODULE_HEADER, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                               STANDARD_MODULE_PROPERTIES};
}

void ox_extension_startup(const ox_extension_hooks *new_hooks)
{
    hooks = *new_hooks;
    uncloneable = std_object_handlers;
    uncloneable.offset = offsetof(stateful_object, std);
    uncloneable.free_obj = free_object;
    uncloneable.get_constructor = get_constructor;
    uncloneable.get_gc = get_gc;
    uncloneable.compare = compare;
    uncloneable.clone_obj = NULL;
    cloneable = uncloneable;
    cloneable.clone_obj = clone_object;
}

zend_type ox_type(const char *classes, uint32_t mask, bool variadic)
{
    mask |= _ZEND_ARG_INFO_FLAGS(0, variadic, 0);
    return classes ? (zend_type) ZEND_TYPE_INIT_CLASS_CONST_MASK(classes, mask) : (zend_type) ZEND_TYPE_INIT_MASK(mask);
}

void ox_attach_body(HashTable *functions, const char *name, ox_function *body)
{
    zend_internal_function *declared = zend_hash_str_find_ptr_lc(functions, name, strlen(name));
    GC_TYPE_INFO(&body->header) = GC_STRING | IS_STR_INTERNED;
    declared->arg_info[-1].default_value = (void *) body;
}

bool ox_declare_functions(const zend_function_entry *functions)
{
    return zend_register_functions(NULL, functions, NULL, MODULE_PERSISTENT) == SUCCESS;
}

zend_class_entry *ox_declare_class(const char *name, size_t len, uint32_t flags, bool with_state,
                                   zend_class_entry *parent, const zend_function_entry *methods)
{
    zend_class_entry draft = {0};
    INIT_CLASS_ENTRY_EX(draft, name, len, methods);
    zend_class_entry *class_ = flags & ZEND_ACC_INTERFACE
                                   ? zend_register_internal_interface(&draft)
                                   : zend_register_internal_class_ex(&draft, parent);
    class_->ce_flags |= flags;
    if (with_state) {
        /* Another parent's objects would have a layout of their own. */
        if (class_->create_object && class_->create_object != create_object) {
            zend_error_noreturn(E_CORE_ERROR, "%s cannot hold state", ZSTR_VAL(class_->name));
        }
        class_->create_object = create_object;
        class_->ce_flags |= ZEND_ACC_NOT_SERIALIZABLE;
        class_->ce_flags |= flags & ZEND_ACC_FINAL ? ZEND_ACC_NO_DYNAMIC_PROPERTIES : 0;
    }
    return class_;
}

zend_class_entry *ox_declare_enum(const char *name, bool backed)
{
    zend_class_entry *enum_ = zend_register_internal_enum(name, backed ? IS_LONG : IS_UNDEF, NULL);
    /* As the compiler does for a script's enum. */
    enum_->ce_flags |= ZEND_ACC_FINAL | ZEND_ACC_NO_DYNAMIC_PROPERTIES | ZEND_ACC_NOT_SERIALIZABLE;
    return enum_;
}

void ox_declare_case(zend_class_entry *enum_, const char *name, zend_long number)
{
    zval value;
    ZVAL_LONG(&value, number);
    zend_enum_add_case_cstr(enum_, name, enum_->enum_backing_type == IS_LONG ? &value : NULL);
}

static int refuse_user_class(zend_class_entry *interface, zend_class_entry *class_)
{
    if (class_->type == ZEND_USER_CLASS) {
        const char *name = ZSTR_VAL(interface->name), *end = strrchr(name, '\\');
        zend_error_noreturn(E_ERROR,
                            "Class %s cannot implement interface %s, it is reserved for the %.*s types",
                            ZSTR_VAL(class_->name), name, end ? (int) (end - name) : 0, name);
    }
    return SUCCESS;
}

void ox_reserve_interface(zend_class_entry *interface)
{
    interface->interface_gets_implemented = refuse_user_class;
}

void ox_implement(zend_class_entry *class_, zend_class_entry *interface)
{
    zend_class_implements(class_, 1, interface);
}

void ox_declare_constant(zend_class_entry *class_, const char *name, size_t len, zval *value)
{
    zend_declare_class_constant(class_, name, len, value);
}

void ox_declare_readonly(zend_class_entry *class_, const char *name, size_t len, uint32_t type)
{
    zval unset;
    ZVAL_UNDEF(&unset);
    zend_declare_typed_property(class_, ox_permanent_string(name, len), &unset,
                                ZEND_ACC_PUBLIC | ZEND_ACC_READONLY, NULL,
                                (zend_type) ZEND_TYPE_INIT_MASK(type));
}

void ox_declare_attribute(zend_class_entry *class_, bool repeatable)
{
    zend_internal_attribute_register(class_, ZEND_ATTRIBUTE_TARGET_CLASS | ZEND_ATTRIBUTE_TARGET_FUNCTION |
                                                 ZEND_ATTRIBUTE_TARGET_METHOD |
                                                 (repeatable ? ZEND_ATTRIBUTE_IS_REPEATABLE : 0));
}

zend_string *ox_permanent_string(const char *data, size_t len)
{
    return zend_string_init_interned(data, len, true);
}

void ox_permanent_string_value(zval *out, const char *data, size_t len)
{
    ZVAL_INTERNED_STR(out, ox_permanent_string(data, len));
}
