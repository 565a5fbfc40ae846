//! What a store promises, checked on every backend.

#[path = "../model/mod.rs"]
mod model;
#[path = "../support/mod.rs"]
mod support;

mod against_model;
mod compaction;
mod context;
mod fixtures;
mod invocations;
mod lifecycle;
mod limits;
mod log;
mod long_run;
mod prompt;
mod races;
mod retention;
mod rewind;
mod settings;
mod state;
mod subscriptions;
mod summarizers;
mod trust;
mod warnings;
