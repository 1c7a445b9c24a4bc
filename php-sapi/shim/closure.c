#include "closure.h"

#include <php_main.h>
#include <zend_exceptions.h>

void ox_open_closure(const zval *value, ox_closure *closure)
{
    zend_object *object = Z_OBJ_P(value);
    object->handlers->get_closure(object, &closure->called_scope, &closure->function,
                                  &closure->this_, true);
}

Bucket *ox_capture(zend_op_array *closure, const zend_op *binding)
{
    uint32_t captured = ZEND_BIND_IMPLICIT | ZEND_BIND_EXPLICIT;
    if (binding->opcode != ZEND_BIND_STATIC || !(binding->extended_value & captured)) {
        return NULL;
    }
    HashTable *variables = ZEND_MAP_PTR_GET(closure->static_variables_ptr);
    uint32_t offset = binding->extended_value & ~(captured | ZEND_BIND_REF);
    return (Bucket *) ((char *) variables->arData + offset);
}

zval *ox_declared_names(const zend_op *declaration)
{
    return RT_CONSTANT(declaration, declaration->op1);
}

zend_string *ox_declared_parent(const zend_op *declaration)
{
    bool extends = declaration->op2_type == IS_CONST;
    return extends ? Z_STR_P(RT_CONSTANT(declaration, declaration->op2)) : NULL;
}

zend_class_entry *ox_load_class(const char *name, size_t len)
{
    zend_string *string = zend_string_init(name, len, false);
    zend_class_entry *class_ = zend_lookup_class(string);
    zend_string_release(string);
    return class_;
}

zend_op_array *ox_compile_quietly(zend_op_array *(*compile)(zend_file_handle *, int),
                                  const char *path, size_t len)
{
    int reported = EG(error_reporting), handled = EG(user_error_handler_error_reporting);
    bool skipped = CG(skip_shebang), included = zend_hash_str_exists(&EG(included_files), path, len);
    zend_op_array *volatile code = NULL;
    volatile bool completed = false;
    zend_string *name = zend_string_init(path, len, false);
    zend_file_handle file;
    zend_stream_init_filename_ex(&file, name);
    zend_string_release(name);

    EG(error_reporting) = EG(user_error_handler_error_reporting) = 0;
    CG(skip_shebang) = true;
    zend_try {
        code = compile(&file, ZEND_INCLUDE);
        completed = true;
    } zend_end_try();
    EG(error_reporting) = reported;
    EG(user_error_handler_error_reporting) = handled;
    CG(skip_shebang) = skipped;
    zend_destroy_file_handle(&file);
    if (!included) {
        zend_hash_str_del(&EG(included_files), path, len);
    }
    if (!completed) {
        zend_bailout();
    }
    /* The file does not parse any more. */
    zend_clear_exception();
    return code;
}

/* Follows zend_compile_top_stmt(). */
static void drop_declarations(zend_ast **place)
{
    zend_ast *node = *place;
    if (!node) {
        return;
    } else if (node->kind == ZEND_AST_STMT_LIST) {
        for (uint32_t i = 0; i < zend_ast_get_list(node)->children; i++) {
            drop_declarations(&zend_ast_get_list(node)->child[i]);
        }
    } else if (node->kind == ZEND_AST_NAMESPACE) {
        drop_declarations(&node->child[1]);
    } else if (node->kind == ZEND_AST_FUNC_DECL || node->kind == ZEND_AST_CLASS) {
        zend_ast_destroy(node);
        *place = NULL;
    }
}

static zend_ast_process_t next_process;

static void process_once(zend_ast *root)
{
    zend_ast_process = next_process;
    drop_declarations(&root);
    if (next_process) {
        next_process(root);
    }
}

/* OPcache only pretends to open a file that it holds. */
static bool open_for_real(zend_file_handle *file)
{
    if (file->type != ZEND_HANDLE_FILENAME) {
        return true;
    }
    if (file->opened_path) {
        zend_string_release(file->opened_path);
        file->opened_path = NULL;
    }
    return php_stream_open_for_zend_ex(file, USE_PATH | STREAM_OPEN_FOR_INCLUDE) == SUCCESS;
}

zend_op_array *ox_compile_statements(zend_op_array *(*compile)(zend_file_handle *, int),
                                     zend_file_handle *file, int type)
{
    char *source;
    size_t len;
    /* First, because a stream wrapper may compile other files. */
    if (!open_for_real(file) || zend_stream_fixup(file, &source, &len) == FAILURE) {
        int failure = type == ZEND_REQUIRE ? ZMSG_FAILED_REQUIRE_FOPEN : ZMSG_FAILED_INCLUDE_FOPEN;
        zend_message_dispatcher(failure, ZSTR_VAL(file->filename));
        return NULL;
    }
    zend_op_array *volatile code = NULL;
    zend_ast_process_t process = next_process = zend_ast_process;
    zend_ast_process = process_once;
    zend_try {
        code = compile(file, type);
    } zend_catch {
        zend_ast_process = process;
        zend_bailout();
    } zend_end_try();
    zend_ast_process = process;
    return code;
}
