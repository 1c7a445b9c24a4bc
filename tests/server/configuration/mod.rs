//! How the environment is read, checked and reported.

mod check;
mod sizing;
mod values;
