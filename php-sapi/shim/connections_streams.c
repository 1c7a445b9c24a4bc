/* Streams that scripts use as connections. */

#include "connections.h"

#include <php_network.h>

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

bool ox_stream_is_unpaired(const php_stream *stream)
{
    php_stream_context *context = PHP_STREAM_CONTEXT(stream);
    zval *option = context ? php_stream_context_get_option(context, "oxphp", "unpaired") : NULL;
    return option && Z_TYPE_P(option) == IS_TRUE;
}

bool ox_socket_has_unread(int socket)
{
    char byte;
    return recv(socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

bool ox_stream_has_unread(php_stream *stream)
{
    php_netstream_data_t *socket = socket_of(stream);
    php_stream_context *context = PHP_STREAM_CONTEXT(stream);
    php_socket_t unused;
    /* This moves what OpenSSL has decrypted into the buffer. It must run no script's code. */
    if (socket && !stream->readfilters.head && !(context && context->notifier)) {
        stream->ops->cast(stream, PHP_STREAM_AS_FD_FOR_SELECT, (void **) &unused);
    }
    return stream->writepos > stream->readpos || (socket && ox_socket_has_unread(socket->socket));
}

/* What has arrived stays readable after a shutdown, so it is read here. */
void ox_socket_sever(int socket)
{
    char unwanted[4096];
    shutdown(socket, SHUT_RDWR);
    while (recv(socket, unwanted, sizeof unwanted, MSG_DONTWAIT) > 0) {
    }
}

void ox_stream_sever(php_stream *stream)
{
    php_netstream_data_t *socket = socket_of(stream);
    if (socket) {
        ox_socket_sever(socket->socket);
        /* With TLS on, a read would get the rest of the record that OpenSSL has decrypted. */
        php_stream_xport_crypto_param off = {.op = STREAM_XPORT_CRYPTO_OP_ENABLE};
        php_stream_set_option(stream, PHP_STREAM_OPTION_CRYPTO_API, 0, &off);
    }
    stream->readpos = stream->writepos;
    stream->eof = true;
}
