#include "origin.h"

#include <ext/mysqlnd/mysqlnd.h>
#include <ext/pdo/php_pdo_driver.h>

static ox_text text(const char *string)
{
    return (ox_text) {string ?: "", string ? strlen(string) : 0};
}

void ox_pdo_origin(const void *link, ox_text *driver, ox_text *source)
{
    const pdo_dbh_t *dbh = link;
    *driver = text(dbh->driver ? dbh->driver->driver_name : NULL);
    *source = text(dbh->data_source);
}

unsigned ox_mysqli_origin(const void *link, ox_text *host, ox_text *database)
{
    const MYSQLND_CONN_DATA *conn = link;
    *host = text(conn->unix_socket.s ? NULL : conn->hostname.s);
    *database = text(conn->connect_or_select_db.s);
    return conn->port;
}

zval *ox_pdo_next_bound(zend_object *object, uint32_t *position, ox_text *name)
{
    HashTable *all = php_pdo_stmt_fetch_object(object)->bound_params;
    struct pdo_bound_param_data *bound = all ? zend_hash_get_current_data_ptr_ex(all, position) : NULL;
    if (!bound) {
        return NULL;
    }
    zend_hash_move_forward_ex(all, position);
    *name = text(bound->name ? ZSTR_VAL(bound->name) : NULL);
    return &bound->parameter;
}
