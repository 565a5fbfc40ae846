//! What an operator relies on: PostgreSQL, verification, backup and copy, and the stored format.

#![cfg(feature = "postgres")]
#![allow(clippy::unwrap_used, reason = "a failure here fails the test")]

#[path = "../postgres_server/mod.rs"]
mod postgres_server;
#[path = "../support/topics.rs"]
mod topics;

mod connecting;
mod copying;
mod costs;
mod encrypting;
#[cfg(feature = "cli")]
mod fleet;
mod format;
mod history;
mod hosts;
mod pooling;
mod salvaging;
mod sharing;
mod upgrading;
mod verifying;

const SESSION: (&str, &str, &str) = ("shop", "ada", "order");

#[track_caller]
fn assert_says(error: &impl std::fmt::Display, words: &str) {
    assert!(error.to_string().contains(words), "expected {words:?} in: {error}");
}
