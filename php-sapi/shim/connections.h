/* The structures behind PDO, mysqli and streams, and the macros that go with them. The extensions
 * are loaded at run time, if at all, so nothing here links to them. */

#include "versions.h"

#include <ext/mysqli/php_mysqli_structs.h>
#include <ext/pdo/php_pdo_driver.h>
#include <php_network.h>

/* A link's own fields are bit fields of changing types. */
typedef struct {
    zend_long error_mode, letter_case, oracle_nulls, fetch_mode;
    bool autocommits, is_persistent;
} ox_pdo_attributes;

ox_pdo_attributes ox_pdo_attributes_of(const pdo_dbh_t *dbh);
int ox_cast_stream(php_stream *stream, int kind, void **result);
void ox_stop_tls(php_stream *stream);

/* These may bail out. */
php_stream *ox_new_stream(const php_stream_ops *operations, void *data);
pdo_dbh_t *ox_new_pdo_link(void);
void ox_free_pdo_link(pdo_dbh_t *dbh);
/* Leaves `out` alone if there is no such line. */
void ox_read_first_line(zval *out, const char *url);
/* Whether it counts as a number, and as one other than 0. */
bool ox_is_numeric(const char *text, size_t len);
bool ox_is_nonzero(zval *value);
