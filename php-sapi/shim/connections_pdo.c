/* PDO's handles and its constructor. */

#include "connections.h"

#include <ext/pdo/php_pdo_driver.h>

bool ox_pdo_outlives_handle(const void *link)
{
    const pdo_dbh_t *dbh = link;
    return dbh->is_persistent && dbh->refcount > 1;
}

zend_long ox_pdo_error_mode(const void *link)
{
    return ((const pdo_dbh_t *) link)->error_mode;
}

zend_string *ox_pdo_statement_text(zend_object *object)
{
    return php_pdo_stmt_fetch_object(object)->query_string;
}

void ox_pdo_insert_id(zval *out, void *link)
{
    pdo_dbh_t *dbh = link;
    pdo_error_type error;
    memcpy(error, dbh->error_code, sizeof error);
    zend_string *id = dbh->methods->last_id ? dbh->methods->last_id(dbh, NULL) : NULL;
    memcpy(dbh->error_code, error, sizeof error);
    if (id) {
        ZVAL_STR(out, id);
    }
}

/* The object is then as if its constructor had not run, and freeing it leaves the link alone. */
void ox_pdo_detach(zend_object *object)
{
    pdo_dbh_object_t *handle = php_pdo_dbh_fetch_object(object);
    pdo_dbh_t *blank = ecalloc(1, sizeof *blank);
    handle->inner->refcount--;
    handle->inner = blank;
}

/* The class of the object that this call of the constructor or of PDO::connect() gives for the link.
 * Null if PDO would refuse. From 8.4 on, a driver may have a subclass that is named after it. */
static zend_class_entry *class_for(zend_execute_data *frame, const pdo_dbh_t *dbh)
{
    char name[64];
    size_t len = slprintf(name, sizeof name, "pdo\\%s", dbh->driver->driver_name);
    zend_class_entry *own = zend_hash_str_find_ptr(CG(class_table), name, len);
    zend_class_entry *pdo = frame->func->common.scope, *called = zend_get_called_scope(frame), *base = called;
    own = own && own->type == ZEND_INTERNAL_CLASS ? own : pdo;
    while (base->type != ZEND_INTERNAL_CLASS) {
        base = base->parent;
    }
    if (Z_TYPE(frame->This) == IS_OBJECT) {
        return base == own || base == pdo ? called : NULL;
    }
    return called == pdo ? own : base == own ? called : NULL;
}

/* What those two do with a persistent link, less the ping and the options. */
bool ox_pdo_attach(zend_execute_data *frame, zval *result, void *link)
{
    zend_class_entry *class_ = class_for(frame, link);
    zval *object = Z_TYPE(frame->This) == IS_OBJECT ? &frame->This : result;
    if (class_ && (object != result || object_init_ex(result, class_) == SUCCESS)) {
        pdo_dbh_object_t *handle = php_pdo_dbh_fetch_object(Z_OBJ_P(object));
        efree(handle->inner);
        handle->inner = link;
        handle->inner->refcount++;
    }
    return class_ != NULL;
}

/* Whether a constructor with these options would change nothing. Omitted ones have defaults. */
bool ox_pdo_suits(const void *link, const zval *options)
{
    const pdo_dbh_t *dbh = link;
    const struct { zend_ulong attribute; zend_long current, by_default; } shareable[] = {
        {PDO_ATTR_ERRMODE, dbh->error_mode, PDO_ERRMODE_EXCEPTION},
        {PDO_ATTR_CASE, dbh->desired_case, PDO_CASE_NATURAL},
        {PDO_ATTR_ORACLE_NULLS, dbh->oracle_nulls, PDO_NULL_NATURAL},
        {PDO_ATTR_DEFAULT_FETCH_MODE, dbh->default_fetch_type, PDO_FETCH_BOTH},
    };
    uint32_t known = 1; /* ATTR_PERSISTENT */
    for (size_t i = 0; i < sizeof shareable / sizeof *shareable; i++) {
        zval *given = zend_hash_index_find_deref(Z_ARRVAL_P(options), shareable[i].attribute);
        known += given != NULL;
        if (given && Z_TYPE_P(given) != IS_LONG) {
            return false;
        }
        if ((given ? Z_LVAL_P(given) : shareable[i].by_default) != shareable[i].current) {
            return false;
        }
    }
    return dbh->auto_commit && known == zend_hash_num_elements(Z_ARRVAL_P(options));
}

/* Follows the constructor. A source that is read from a URI replaces the argument. */
static const char *resolve_source(const char *source, zval *argument)
{
    char buffer[512];
    if (!strchr(source, ':')) {
        snprintf(buffer, sizeof buffer, "pdo.dsn.%s", source);
        if (cfg_get_string(buffer, (char **) &source) == FAILURE) {
            return NULL;
        }
    }
    if (strncmp(source, "uri:", 4) != 0) {
        return source;
    }
    php_stream *stream = php_stream_open_wrapper(source + 4, "rb", 0, NULL);
    if (!stream) {
        return NULL;
    }
    source = php_stream_get_line(stream, buffer, sizeof buffer, NULL);
    php_stream_close(stream);
    if (!source || !strchr(source, ':') || strncmp(source, "uri:", 4) == 0) {
        return NULL;
    }
    zend_string *resolved = zend_string_init(source, strlen(source), 0);
    zval_ptr_dtor(argument);
    ZVAL_STR(argument, resolved);
    return ZSTR_VAL(resolved);
}

void ox_pdo_persistent_source(zend_execute_data *frame, zval *source, zval *name)
{
    zval *options = ZEND_CALL_NUM_ARGS(frame) == 4 ? ZEND_CALL_ARG(frame, 4) : NULL;
    zval *persistent = options && Z_TYPE_P(options) == IS_ARRAY
                           ? zend_hash_index_find_deref(Z_ARRVAL_P(options), PDO_ATTR_PERSISTENT)
                           : NULL;
    if (!persistent || Z_TYPE_P(persistent) == IS_OBJECT) {
        return;
    }
    bool named = Z_TYPE_P(persistent) == IS_STRING && Z_STRLEN_P(persistent) > 0 &&
                 !is_numeric_string(Z_STRVAL_P(persistent), Z_STRLEN_P(persistent), NULL, NULL, 0);
    if (!named && !zval_get_long(persistent)) {
        return;
    }
    /* This converts the arguments in place, so __toString() runs once. */
    const char *given, *user = NULL, *password = NULL;
    size_t len;
    if (zend_parse_parameters(4, "ss!s!a", &given, &len, &user, &len, &password, &len, &options) == FAILURE ||
        !(given = resolve_source(given, ZEND_CALL_ARG(frame, 1)))) {
        return;
    }
    ZVAL_STR(source, zend_strpprintf(0, "PDO:DBH:DSN=%s:%s:%s", given, user ?: "", password ?: ""));
    if (named) {
        ZVAL_STRING(name, Z_STRVAL_P(persistent));
    }
}
