/* The native connections behind PDO, mysqli, pgsql and streams. A `link` is the address of one. */

#include <php.h>
#include <php_network.h>

typedef enum { OX_PDO, OX_MYSQLND, OX_LIBPQ } ox_driver;

typedef enum { OX_LINK_IDLE, OX_LINK_IN_TRANSACTION, OX_LINK_UNREAD, OX_LINK_LOST } ox_link_state;

/* What mysqli reports about the last statement. */
typedef struct {
    uint64_t affected_rows;
    uint64_t insert_id;
    unsigned warnings;
    unsigned field_count;
    unsigned error_number;
    char sqlstate[6];
    char error[513];
} ox_mysql_outcome;

/* These never bail out. Those that take an object return null if it has no connection. */
void *ox_first_field(const zend_object *object);
void *ox_pdo_link(zend_object *object);
void *ox_pdo_statement_link(zend_object *object);
void *ox_mysqli_link(zend_object *object);
void *ox_mysqli_statement_link(zend_object *object);
void *ox_mysqli_result_link(zend_object *object);
ox_link_state ox_link_state_of(ox_driver driver, void *link);
bool ox_link_autocommits(ox_driver driver, void *link);
bool ox_pdo_outlives_handle(const void *link);
bool ox_pdo_is_pgsql(const void *link);
zend_long ox_pdo_error_mode(const void *link);
zend_string *ox_pdo_statement_text(zend_object *object);
bool ox_pdo_suits(const void *link, const zval *options);
void ox_mysql_save_outcome(const void *link, ox_mysql_outcome *outcome);
void ox_mysql_restore_outcome(void *link, const ox_mysql_outcome *outcome);
void ox_mysqli_report_mode(bool *reports, bool *throws);

/* These may bail out, and those that talk to the server may park. */
void ox_link_drain(ox_driver driver, void *link, bool cancel);
bool ox_link_roll_back(ox_driver driver, void *link, bool autocommit);
void ox_link_sever(ox_driver driver, void *link);
void ox_pdo_insert_id(zval *out, void *link);
void ox_pdo_detach(zend_object *object);
bool ox_pdo_attach(zend_execute_data *frame, zval *result, void *link);
/* Leaves `source` null unless this call of the constructor asks for a persistent connection. */
void ox_pdo_persistent_source(zend_execute_data *frame, zval *source, zval *name);
void ox_warn(const char *message, size_t len);
void ox_assign_reference(zval *reference, zend_long value);

/* Streams */

/* Null for anything but a socket. */
php_netstream_data_t *ox_stream_socket(const php_stream *stream);
bool ox_stream_is_unpaired(const php_stream *stream);
/* It may bail out. */
bool ox_stream_has_unread(php_stream *stream);
void ox_stream_sever(php_stream *stream);
bool ox_socket_has_unread(int socket);
void ox_socket_sever(int socket);
