//! The engine against recorded results, and in the ignored tests against `helm` itself.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod entropy;
mod expressions;
mod fuzz;
mod generated;
mod keeping;
mod passwords;
mod probe;
mod robustness;
mod schemas;
mod structure;
