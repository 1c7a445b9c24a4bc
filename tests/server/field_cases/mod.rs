//! Things that go wrong for people who run PHP application servers, each as a promise.

mod caches;
mod children;
mod lifetime;
mod paths;
mod request_bodies;
mod request_headers;
mod responses;
