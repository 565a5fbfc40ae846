//! What a store promises, checked on every backend.

#[path = "../model/mod.rs"]
mod model;
#[path = "../support/mod.rs"]
mod support;

mod against_model;
mod compaction;
mod context;
mod dialects;
mod fixtures;
mod invocations;
mod lifecycle;
mod limits;
mod log;
mod long_run;
mod meaning;
mod past;
mod picking;
mod policy;
mod prompt;
mod races;
mod recall;
mod redaction;
mod requests;
mod retention;
mod rewind;
mod search;
mod settings;
mod sharing;
mod state;
mod subscriptions;
mod summarizers;
mod transfer;
mod trust;
mod turns;
mod verbatim;
mod warnings;
