/* Finding the link behind an object, telling its state, and cleaning it up. */

#include "connections.h"

#include <dlfcn.h>
#include <ext/mysqli/php_mysqli_structs.h>
#include <ext/pdo/php_pdo_driver.h>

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

/* PDO's drivers */

/* Each of these drivers keeps its library's handle first. */
static void *library_handle(const pdo_dbh_t *dbh)
{
    return *(void **) dbh->driver_data;
}

static bool has_driver(const pdo_dbh_t *dbh, const char *name)
{
    /* A second call of the constructor leaves either of these null if it fails. */
    return dbh->driver_data && strcmp(dbh->driver->driver_name, name) == 0 && library_handle(dbh);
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
    if (!dbh->driver_data || !library_handle(dbh)) {
        return false;
    }
    /* PDO itself misses a BEGIN that was sent as a statement. */
    if (has_driver(dbh, "sqlite")) {
        int (*autocommits)(void *) = LIBRARY("pdo_sqlite", "", sqlite3_get_autocommit);
        return !autocommits(library_handle(dbh));
    }
    return dbh->methods->in_transaction ? dbh->methods->in_transaction(dbh) : dbh->in_txn;
}

bool ox_pdo_is_pgsql(const void *link)
{
    return has_driver(link, "pgsql");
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
        if (dbh->methods->rollback && pdo_in_transaction(dbh)) {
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

/* Reporting */

void ox_warn(const char *message, size_t len)
{
    php_error_docref(NULL, E_WARNING, "%.*s", (int) len, message);
}

void ox_assign_reference(zval *reference, zend_long value)
{
    ZEND_TRY_ASSIGN_REF_LONG(reference, value);
}
