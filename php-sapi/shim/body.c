/* The stream behind php://input. PHP would copy a large body into a temporary file of its own,
 * although the server already holds all of it. */

#include "shim.h"

static size_t (*read_body)(uint64_t offset, char *buffer, size_t len);

static ssize_t read_stream(php_stream *stream, char *buffer, size_t len)
{
    /* A resident application may have handed it to another request. */
    if (stream != SG(request_info).request_body) {
        return -1;
    }
    size_t count = read_body(stream->position, buffer, len);
    stream->eof = count < len;
    return count;
}

static int seek_stream(php_stream *stream, zend_off_t offset, int whence, zend_off_t *position)
{
    zend_off_t len = (zend_off_t) (intptr_t) stream->abstract;
    /* The stream layer has turned SEEK_CUR into SEEK_SET. */
    zend_off_t origin = whence == SEEK_END ? len : 0;
    bool inside = offset >= -origin && offset <= len - origin;
    *position = inside ? origin + offset : stream->position;
    return inside ? 0 : -1;
}

static int close_stream(php_stream *stream, int close_handle)
{
    return 0;
}

static const php_stream_ops body_ops = {
    .label = "request body", .read = read_stream, .seek = seek_stream, .close = close_stream,
};

/* Forms, small bodies and those over post_max_size are left to PHP. */
static bool is_read_in_place(void)
{
    sapi_request_info *request = &SG(request_info);
    return request->content_length > SAPI_POST_BLOCK_SIZE && !request->post_entry &&
           !(SG(post_max_size) > 0 && request->content_length > SG(post_max_size) &&
             strcmp(request->request_method, "POST") == 0);
}

static void (*next_post_reader)(void);

static void read_post(void)
{
    if (!is_read_in_place()) {
        next_post_reader();
    }
}

void ox_install_body_stream(size_t (*read)(uint64_t, char *, size_t))
{
    read_body = read;
    next_post_reader = sapi_module.default_post_reader;
    sapi_module.default_post_reader = read_post;
}

void ox_open_body_stream(void)
{
    sapi_request_info *request = &SG(request_info);
    if (is_read_in_place()) {
        request->request_body = php_stream_alloc(&body_ops, (void *) (intptr_t) request->content_length, 0, "rb");
        request->request_body->flags |= PHP_STREAM_FLAG_NO_BUFFER;
        SG(post_read) = true;
    }
}
