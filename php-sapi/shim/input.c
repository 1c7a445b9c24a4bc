#include "input.h"

#include <SAPI.h>
#include <ext/json/php_json.h>
#include <ext/json/php_json_parser.h>
#include <rfc1867.h>
#include <zend_fibers.h>

static php_stream *open_input(void)
{
    return php_stream_open_wrapper("php://input", "rb", 0, NULL);
}

void ox_read_body(zval *out)
{
    php_stream *input = open_input();
    zend_string *body = input ? php_stream_copy_to_mem(input, PHP_STREAM_COPY_ALL, false) : NULL;
    ZVAL_STR(out, body ? body : ZSTR_EMPTY_ALLOC());
    if (input) {
        php_stream_close(input);
    }
}

/* php_json_decode() would change what json_last_error() tells the script. */
void ox_decode_json(zval *out, const zval *text)
{
    php_json_parser parser;
    php_json_parser_init(&parser, out, Z_STRVAL_P(text), Z_STRLEN_P(text),
                         PHP_JSON_OBJECT_AS_ARRAY, PHP_JSON_PARSER_DEFAULT_DEPTH);
    if (php_json_parse(&parser) != 0) {
        ZVAL_NULL(out);
    }
}

/* Has php://input fetch and keep the whole body. */
static php_stream *kept_body(void)
{
    char block[SAPI_POST_BLOCK_SIZE];
    php_stream *input = open_input();
    if (input) {
        while (php_stream_read(input, block, sizeof block) > 0) {
        }
        php_stream_close(input);
    }
    return SG(request_info).request_body;
}

static size_t read_kept_body(char *buffer, size_t len)
{
    ssize_t count = php_stream_read(SG(request_info).request_body, buffer, len);
    return count < 0 ? 0 : count;
}

/* The filter extension's would write to $_POST and to what filter_input() reads. */
static unsigned int keep_value(int source, const char *name, char **value, size_t len,
                               size_t *new_len)
{
    *new_len = len;
    return true;
}

/* PHP's parser works on globals. They are lent to it while no script code can run, and so no other
 * request either: its warnings go only to the log. */
static void parse_multipart(zval *fields, zval *files)
{
    char *type = estrdup(SG(request_info).content_type);
    sapi_module_struct sapi = sapi_module;
    int64_t bytes_read = SG(read_post_bytes);
    uint8_t display_errors = PG(display_errors);
    zval error_handler = EG(user_error_handler), own_files = PG(http_globals)[TRACK_VARS_FILES];
    __typeof__(php_rfc1867_callback) upload_progress = php_rfc1867_callback;
    volatile bool completed = false;

    sapi_module.read_post = read_kept_body;
    sapi_module.input_filter = keep_value;
    SG(read_post_bytes) = 0;
    PG(display_errors) = 0;
    ZVAL_UNDEF(&EG(user_error_handler));
    PG(http_globals)[TRACK_VARS_FILES] = *files;
    php_rfc1867_callback = NULL;
    zend_fiber_switch_block();
    zend_try {
        rfc1867_post_handler(type, fields);
        completed = true;
    } zend_end_try();
    zend_fiber_switch_unblock();
    php_rfc1867_callback = upload_progress;
    PG(http_globals)[TRACK_VARS_FILES] = own_files;
    EG(user_error_handler) = error_handler;
    PG(display_errors) = display_errors;
    SG(read_post_bytes) = bytes_read;
    sapi_module = sapi;
    efree(type);
    if (!completed) {
        zend_bailout();
    }
}

static void copy_parsed(zval *out, int source)
{
    if (Z_TYPE(PG(http_globals)[source]) == IS_ARRAY) {
        ZVAL_COPY(out, &PG(http_globals)[source]);
    }
}

void ox_multipart(zval *fields, zval *files)
{
    if (SG(rfc1867_uploaded_files)) {
        /* PHP has parsed a POST. A script that writes to a superglobal gets a copy of these. */
        copy_parsed(fields, TRACK_VARS_POST);
        copy_parsed(files, TRACK_VARS_FILES);
    } else if (SG(request_info).content_type && kept_body()) {
        php_stream_rewind(SG(request_info).request_body);
        array_init(fields);
        array_init(files);
        parse_multipart(fields, files);
    }
}
