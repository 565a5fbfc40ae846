//! The `longlog` binary, run as a user would run it, on stores in temporary directories.

#![cfg(feature = "cli")]
#![allow(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod adk;
mod append;
mod backup;
mod compact;
mod displacement;
mod embedder;
mod encryption;
mod endpoint;
mod golden;
mod import;
mod invocations;
mod lifecycle;
mod model;
mod moving;
mod privacy;
mod processes;
mod recall;
mod served;
mod sharing;
mod support;
mod terminal;
