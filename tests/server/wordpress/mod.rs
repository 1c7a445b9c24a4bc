//! WordPress on MariaDB, without its preset and with it.

mod blog;
mod caching;
mod classic;
mod paths;
mod privacy;
mod twins;
