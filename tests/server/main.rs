//! The server and its client, over real loopback connections.

#![cfg(feature = "server")]
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as it does")]

mod access;
mod chores;
mod client;
#[cfg(feature = "cli")]
mod command;
mod foreign;
mod maintenance;
mod proxy;
mod retries;
mod running;
mod sizes;
mod subscriptions;
mod support;
