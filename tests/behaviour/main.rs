//! What a store promises, checked on every backend.

#[path = "../model/mod.rs"]
mod model;
#[path = "../support/mod.rs"]
mod support;

mod against_model;
