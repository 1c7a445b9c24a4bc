#include "connections.h"

ox_pdo_attributes ox_pdo_attributes_of(const pdo_dbh_t *dbh)
{
    return (ox_pdo_attributes){
        .error_mode = dbh->error_mode,
        .letter_case = dbh->desired_case,
        .oracle_nulls = dbh->oracle_nulls,
        .fetch_mode = dbh->default_fetch_type,
        .autocommits = dbh->auto_commit,
        .is_persistent = dbh->is_persistent,
    };
}

int ox_cast_stream(php_stream *stream, int kind, void **result)
{
    return php_stream_cast(stream, kind, result, 0);
}

void ox_stop_tls(php_stream *stream)
{
    php_stream_xport_crypto_param off = {.op = STREAM_XPORT_CRYPTO_OP_ENABLE};
    php_stream_set_option(stream, PHP_STREAM_OPTION_CRYPTO_API, 0, &off);
}

php_stream *ox_new_stream(const php_stream_ops *operations, void *data)
{
    return php_stream_alloc(operations, data, 0, "rb");
}

pdo_dbh_t *ox_new_pdo_link(void)
{
    return ecalloc(1, sizeof(pdo_dbh_t));
}

void ox_free_pdo_link(pdo_dbh_t *dbh)
{
    efree(dbh);
}

/* Follows dsn_from_uri(). */
void ox_read_first_line(zval *out, const char *url)
{
    char line[512];
    php_stream *stream = php_stream_open_wrapper(url, "rb", 0, NULL);
    if (stream) {
        if (php_stream_get_line(stream, line, sizeof line, NULL)) {
            ZVAL_STRING(out, line);
        }
        php_stream_close(stream);
    }
}

bool ox_is_numeric(const char *text, size_t len)
{
    return is_numeric_string(text, len, NULL, NULL, 0);
}

bool ox_is_nonzero(zval *value)
{
    return zval_get_long(value) != 0;
}
