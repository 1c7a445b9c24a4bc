/* Where a database connection leads. These only read. */

#include <php.h>

typedef struct {
    const char *start;
    size_t len;
} ox_text;

void ox_pdo_origin(const void *link, ox_text *driver, ox_text *source);

/* Returns the port. `host` stays empty for a unix socket. */
unsigned ox_mysqli_origin(const void *link, ox_text *host, ox_text *database);

/* The values bound to a PDOStatement, from `position` 0 on. Null past the last. */
zval *ox_pdo_next_bound(zend_object *object, uint32_t *position, ox_text *name);
