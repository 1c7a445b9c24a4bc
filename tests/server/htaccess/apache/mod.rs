//! The same requests to us and to Apache with mod_php, on one site with its rule files.

mod applications;
mod case;
mod comparison;
mod exchange;
mod facts;
mod generated;
mod multisite;
mod tables;
