/* Streams that scripts use as connections. */

#include "connections.h"

/* OpenSSL's streams begin with the same structure. */
php_netstream_data_t *ox_stream_socket(const php_stream *stream)
{
    return strstr(stream->ops->label, "_socket") ? stream->abstract : NULL;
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
    php_netstream_data_t *socket = ox_stream_socket(stream);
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
    php_netstream_data_t *socket = ox_stream_socket(stream);
    if (socket) {
        ox_socket_sever(socket->socket);
        /* With TLS on, a read would get the rest of the record that OpenSSL has decrypted. */
        php_stream_xport_crypto_param off = {.op = STREAM_XPORT_CRYPTO_OP_ENABLE};
        php_stream_set_option(stream, PHP_STREAM_OPTION_CRYPTO_API, 0, &off);
    }
    stream->readpos = stream->writepos;
    stream->eof = true;
}
