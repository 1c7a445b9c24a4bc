//! Everything that a web server in front of PHP would otherwise do.

mod accel_redirect;
mod client_timeouts;
mod compression;
mod deny_file;
mod deny_file_errors;
mod error_pages;
mod http2;
mod path_property;
mod php_deny;
mod proxies;
mod rate_limit;
mod request_ids;
mod routing;
mod security_headers;
pub mod sites;
mod slow_clients;
mod static_files;
mod symlinks;
mod tls;
mod validation;
