#include "connections.h"

#include <dlfcn.h>
#include <ext/mysqli/php_mysqli_structs.h>
#include <ext/pdo/php_pdo_driver.h>
#include <php_network.h>

/* The extensions are loaded at run time, if at all, so nothing here links to them. */

static zend_module_entry *find_module(const char *name)
{
    return zend_hash_str_find_ptr(&module_registry, name, strlen(name));
}

static void *find_symbol(const char *name, const char *module, const char *other_module)
{
    zend_module_entry *entry = find_module(module) ?: find_module(other_module);
    return dlsym(entry->handle ?: RTLD_DEFAULT, name);
}

#define LIBRARY(module, other_module, name) ({ \
        static void *function; \
        function ?: (function = find_symbol(#name, module, other_module)); \
    })
#define PQ(result, name, link) ((result (*)(void *)) LIBRARY("pgsql", "pdo_pgsql", name))(link)

/* From libpq-fe.h, whose values are fixed. */
enum { PQTRANS_IDLE, PQTRANS_ACTIVE, PQTRANS_INTRANS, PQTRANS_INERROR };
enum { PGRES_COPY_OUT = 3, PGRES_COPY_IN = 4, PGRES_FATAL_ERROR = 7, PGRES_COPY_BOTH = 8 };

/* The values of the PHP constants. */
enum { MYSQLI_REPORT_ERROR = 1, MYSQLI_REPORT_STRICT = 2 };

/* Finding links */

void *ox_first_field(const zend_object *object)
{
    return *(void **) ((char *) object - object->handlers->offset);
}

void *ox_pdo_link(zend_object *object)
{
    pdo_dbh_t *dbh = php_pdo_dbh_fetch_inner(object);
    return dbh && dbh->driver ? dbh : NULL;
}

void *ox_pdo_statement_link(zend_object *object)
{
    return php_pdo_stmt_fetch_object(object)->dbh;
}

static void *mysqli_payload(zend_object *object)
{
    MYSQLI_RESOURCE *resource = php_mysqli_fetch_object(object)->ptr;
    return resource ? resource->ptr : NULL;
}

void *ox_mysqli_link(zend_object *object)
{
    MY_MYSQL *link = mysqli_payload(object);
    return link && link->mysql ? link->mysql->data : NULL;
}

/* A statement or a result may outlive the `mysqli` object, whose end nobody would hear of again. */
static void *unless_closed(MYSQLND_CONN_DATA *conn)
{
    return conn && conn->vio->data->stream ? conn : NULL;
}

void *ox_mysqli_statement_link(zend_object *object)
{
    MY_STMT *statement = mysqli_payload(object);
    bool open = statement && statement->stmt && statement->stmt->data;
    return open ? unless_closed(statement->stmt->data->conn) : NULL;
}

void *ox_mysqli_result_link(zend_object *object)
{
    MYSQLND_RES *result = mysqli_payload(object);
    bool reads = result && result->unbuf && !result->unbuf->eof_reached;
    return reads ? unless_closed(result->conn) : NULL;
}

bool ox_is_persistent(const void *link)
{
    zend_resource *entry;
    ZEND_HASH_FOREACH_PTR(&EG(persistent_list), entry) {
        if (entry->ptr == link) {
            return true;
        }
    } ZEND_HASH_FOREACH_END();
    return false;
}

/* PDO's drivers */

static bool has_driver(const pdo_dbh_t *dbh, const char *name)
{
    return dbh->driver_data && strcmp(dbh->driver->driver_name, name) == 0;
}

/* Each of these drivers keeps its library's handle first. */
static void *library_handle(const pdo_dbh_t *dbh)
{
    return *(void **) dbh->driver_data;
}

static bool pdo_uses_mysqlnd(void)
{
    static int uses = -1;
    if (uses < 0) {
        uses = 0;
        for (const zend_module_dep *need = find_module("pdo_mysql")->deps; need->name; need++) {
            uses |= strcmp(need->name, "mysqlnd") == 0;
        }
    }
    return uses;
}

/* Looks through PDO to the library below it, where that is one we know. */
static ox_driver unwrap(ox_driver driver, void **link)
{
    if (driver == OX_PDO && has_driver(*link, "mysql") && pdo_uses_mysqlnd()) {
        *link = ((MYSQLND *) library_handle(*link))->data;
        return OX_MYSQLND;
    }
    if (driver == OX_PDO && has_driver(*link, "pgsql")) {
        *link = library_handle(*link);
        return OX_LIBPQ;
    }
    return driver;
}

static bool pdo_in_transaction(pdo_dbh_t *dbh)
{
    /* PDO itself misses a BEGIN that was sent as a statement. */
    if (has_driver(dbh, "sqlite")) {
        int (*autocommits)(void *) = LIBRARY("pdo_sqlite", "", sqlite3_get_autocommit);
        return !autocommits(library_handle(dbh));
    }
    return dbh->methods->in_transaction ? dbh->methods->in_transaction(dbh) : dbh->in_txn;
}

/* The state of a link */

static ox_link_state mysql_state(const MYSQLND_CONN_DATA *conn)
{
    switch (conn->state.state) {
    case CONN_ALLOCED:
        return OX_LINK_IDLE;
    case CONN_READY:
        return conn->upsert_status->server_status & SERVER_STATUS_IN_TRANS ? OX_LINK_IN_TRANSACTION
                                                                           : OX_LINK_IDLE;
    case CONN_QUIT_SENT:
        return OX_LINK_LOST;
    default:
        return OX_LINK_UNREAD;
    }
}

static ox_link_state pgsql_state(void *conn)
{
    switch (PQ(int, PQtransactionStatus, conn)) {
    case PQTRANS_IDLE:
        return OX_LINK_IDLE;
    case PQTRANS_ACTIVE:
        return OX_LINK_UNREAD;
    case PQTRANS_INTRANS:
    case PQTRANS_INERROR:
        return OX_LINK_IN_TRANSACTION;
    default:
        return OX_LINK_LOST;
    }
}

ox_link_state ox_link_state_of(ox_driver driver, void *link)
{
    switch (unwrap(driver, &link)) {
    case OX_MYSQLND:
        return mysql_state(link);
    case OX_LIBPQ:
        return pgsql_state(link);
    default:
        return pdo_in_transaction(link) ? OX_LINK_IN_TRANSACTION : OX_LINK_IDLE;
    }
}

bool ox_link_autocommits(ox_driver driver, void *link)
{
    return unwrap(driver, &link) == OX_MYSQLND &&
           ((MYSQLND_CONN_DATA *) link)->upsert_status->server_status & SERVER_STATUS_AUTOCOMMIT;
}

/* Cleaning up */

/* Rows that belong to a live statement or result are left to that object. */
static void mysql_drain(MYSQLND_CONN_DATA *conn)
{
    for (bool progress = true; progress;) {
        if (conn->state.state == CONN_QUERY_SENT) {
            progress = conn->m->reap_query(conn) == PASS;
        } else if (conn->state.state == CONN_NEXT_RESULT_PENDING) {
            progress = conn->m->next_result(conn) == PASS;
        } else {
            bool has_rows = conn->state.state == CONN_FETCHING_DATA && conn->current_result;
            MYSQLND_RES *result = has_rows ? conn->m->use_result(conn) : NULL;
            progress = result && result->m.free_result(result, true) == PASS;
        }
    }
}

static void pgsql_drain(void *conn, bool cancel)
{
    if (cancel) {
        PQ(int, PQrequestCancel, conn);
    }
    /* A COPY never runs out of results, and nor does a wait that keeps failing. */
    int errors = 0;
    for (void *result; errors < 3 && (result = PQ(void *, PQgetResult, conn));) {
        int status = PQ(int, PQresultStatus, result);
        PQ(void, PQclear, result);
        if (status == PGRES_COPY_OUT || status == PGRES_COPY_IN || status == PGRES_COPY_BOTH) {
            return;
        }
        errors += status == PGRES_FATAL_ERROR;
    }
}

/* Reads and drops the replies that are on their way. `cancel` says that an exchange was cut short. */
void ox_link_drain(ox_driver driver, void *link, bool cancel)
{
    driver = unwrap(driver, &link);
    if (driver == OX_LIBPQ) {
        pgsql_drain(link, cancel);
    } else if (driver == OX_MYSQLND && !cancel) {
        mysql_drain(link);
    }
}

/* With `autocommit`, it also turns that on again. Returns whether the link is clean now. */
bool ox_link_roll_back(ox_driver driver, void *link, bool autocommit)
{
    void *native = link;
    pdo_dbh_t *dbh = driver == OX_PDO ? link : NULL;
    MYSQLND_CONN_DATA *conn;
    switch (unwrap(driver, &native)) {
    case OX_MYSQLND:
        conn = native;
        if (conn->state.state != CONN_READY) {
            return !(conn->upsert_status->server_status & SERVER_STATUS_IN_TRANS);
        }
        conn->m->tx_commit_or_rollback(conn, false, TRANS_COR_NO_OPT, NULL);
        if (autocommit && mysql_state(conn) == OX_LINK_IDLE && !ox_link_autocommits(driver, link)) {
            conn->m->set_autocommit(conn, true);
            if (dbh) {
                dbh->auto_commit = true;
            }
        }
        break;
    case OX_LIBPQ:
        if (pgsql_state(native) == OX_LINK_IN_TRANSACTION) {
            void *(*execute)(void *, const char *) = LIBRARY("pgsql", "pdo_pgsql", PQexec);
            PQ(void, PQclear, execute(native, "ROLLBACK"));
        }
        break;
    default:
        if (dbh->methods->rollback) {
            dbh->methods->rollback(dbh);
        }
    }
    if (dbh) {
        dbh->in_txn = false;
    }
    return ox_link_state_of(driver, link) == OX_LINK_IDLE;
}

/* The server then rolls back, and the client fails as it does for any lost connection. */
void ox_link_sever(ox_driver driver, void *link)
{
    driver = unwrap(driver, &link);
    if (driver == OX_LIBPQ) {
        shutdown(PQ(int, PQsocket, link), SHUT_RDWR);
        PQ(int, PQconsumeInput, link);
    } else if (driver == OX_MYSQLND) {
        MYSQLND_CONN_DATA *conn = link;
        conn->state.state = CONN_QUIT_SENT;
        conn->upsert_status->server_status &= ~SERVER_STATUS_IN_TRANS;
        if (conn->vio->data->stream) {
            ox_stream_sever(conn->vio->data->stream);
        }
    }
}

/* mysqli */

void ox_mysql_save_outcome(const void *link, ox_mysql_outcome *outcome)
{
    const MYSQLND_CONN_DATA *conn = link;
    outcome->affected_rows = conn->upsert_status->affected_rows;
    outcome->insert_id = conn->upsert_status->last_insert_id;
    outcome->warnings = conn->upsert_status->warning_count;
    outcome->field_count = conn->field_count;
    outcome->error_number = conn->error_info->error_no;
    strlcpy(outcome->sqlstate, conn->error_info->sqlstate, sizeof outcome->sqlstate);
    strlcpy(outcome->error, conn->error_info->error, sizeof outcome->error);
}

void ox_mysql_restore_outcome(void *link, const ox_mysql_outcome *outcome)
{
    MYSQLND_CONN_DATA *conn = link;
    conn->upsert_status->affected_rows = outcome->affected_rows;
    conn->upsert_status->last_insert_id = outcome->insert_id;
    conn->upsert_status->warning_count = outcome->warnings;
    conn->field_count = outcome->field_count;
    conn->error_info->error_no = outcome->error_number;
    strlcpy(conn->error_info->sqlstate, outcome->sqlstate, sizeof conn->error_info->sqlstate);
    strlcpy(conn->error_info->error, outcome->error, sizeof conn->error_info->error);
}

void ox_mysqli_report_mode(bool *reports, bool *throws)
{
    zend_long mode = ((zend_mysqli_globals *) find_module("mysqli")->globals_ptr)->report_mode;
    *reports = mode & MYSQLI_REPORT_ERROR;
    *throws = mode & MYSQLI_REPORT_STRICT;
}

/* PDO */

bool ox_pdo_outlives_handle(const void *link)
{
    const pdo_dbh_t *dbh = link;
    return dbh->is_persistent && dbh->refcount > 1;
}

bool ox_pdo_is_pgsql(const void *link)
{
    return has_driver(link, "pgsql");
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

/* What the constructor does with a persistent link, less the ping and the options. */
void ox_pdo_attach(zend_object *object, void *link)
{
    pdo_dbh_object_t *handle = php_pdo_dbh_fetch_object(object);
    efree(handle->inner);
    handle->inner = link;
    handle->inner->refcount++;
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

/* Reporting */

void ox_warn(const char *message, size_t len)
{
    php_error_docref(NULL, E_WARNING, "%.*s", (int) len, message);
}

void ox_set_property(zval *object, const char *name, size_t len, zval *value)
{
    zend_update_property(Z_OBJCE_P(object), Z_OBJ_P(object), name, len, value);
}

void ox_assign_reference(zval *reference, zend_long value)
{
    ZEND_TRY_ASSIGN_REF_LONG(reference, value);
}

/* Streams */

/* A persistent stream outlives its resources, so it goes by its address. Any other key is odd. */
uintptr_t ox_stream_key(const zval *value)
{
    if (Z_TYPE_P(value) != IS_RESOURCE) {
        return 0;
    }
    if (Z_RES_TYPE_P(value) == php_file_le_pstream()) {
        return (uintptr_t) Z_RES_VAL_P(value);
    }
    return Z_RES_TYPE_P(value) == php_file_le_stream() ? 2 * (uintptr_t) Z_RES_HANDLE_P(value) + 1 : 0;
}

php_stream *ox_find_stream(uintptr_t key)
{
    zend_resource *entry;
    if (key % 2) {
        entry = zend_hash_index_find_ptr(&EG(regular_list), key / 2);
        return entry && entry->type == php_file_le_stream() ? entry->ptr : NULL;
    }
    ZEND_HASH_FOREACH_PTR(&EG(persistent_list), entry) {
        if ((uintptr_t) entry->ptr == key && entry->type == php_file_le_pstream()) {
            return entry->ptr;
        }
    } ZEND_HASH_FOREACH_END();
    return NULL;
}

/* OpenSSL's streams begin with the same structure. */
static php_netstream_data_t *socket_of(const php_stream *stream)
{
    return strstr(stream->ops->label, "_socket") ? stream->abstract : NULL;
}

ox_stream_kind ox_stream_kind_of(const php_stream *stream)
{
    if (!socket_of(stream)) {
        return stream->flags & PHP_STREAM_FLAG_NO_SEEK ? OX_STREAM_PASSAGE : OX_STREAM_FILE;
    }
    /* udp_socket and udg_socket carry datagrams, and a wrapper's stream serves one exchange. */
    bool converses = strncmp(stream->ops->label, "ud", 2) != 0 && !stream->wrapper;
    return converses ? OX_STREAM_CONVERSATION : OX_STREAM_PASSAGE;
}

double ox_stream_timeout(const php_stream *stream)
{
    php_netstream_data_t *socket = socket_of(stream);
    return socket ? socket->timeout.tv_sec + socket->timeout.tv_usec / 1e6 : -1;
}

bool ox_stream_timed_out(const php_stream *stream)
{
    php_netstream_data_t *socket = socket_of(stream);
    return socket && socket->timeout_event;
}

bool ox_stream_has_unread(const php_stream *stream)
{
    php_netstream_data_t *socket = socket_of(stream);
    char byte;
    return stream->writepos > stream->readpos ||
           (socket && recv(socket->socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0);
}

/* What has arrived stays readable after a shutdown, so it is read here. */
void ox_stream_sever(php_stream *stream)
{
    php_netstream_data_t *socket = socket_of(stream);
    char unwanted[4096];
    if (socket) {
        shutdown(socket->socket, SHUT_RDWR);
        while (recv(socket->socket, unwanted, sizeof unwanted, MSG_DONTWAIT) > 0) {
        }
    }
    stream->readpos = stream->writepos;
    stream->eof = true;
}
