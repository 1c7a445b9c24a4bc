vcl 4.1;

backend default {
    .host = "127.0.0.1";
    .port = "@BACKEND_PORT@";
}

# The built-in rules go on to pass any request that has a cookie.
sub vcl_backend_response {
    set beresp.ttl = 5m;
    # Compressed once, before it is stored.
    set beresp.do_gzip = true;
}
