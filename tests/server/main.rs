//! The server and its client, over real loopback connections.

#![cfg(feature = "server")]
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as it does")]

mod access;
mod chores;
mod client;
#[cfg(feature = "cli")]
mod command;
mod connect;
#[cfg(feature = "cli")]
mod credentials;
#[cfg(feature = "cli")]
mod descriptors;
mod direct;
mod foreign;
mod inspector;
mod load;
mod maintenance;
mod meaning;
mod nginx;
mod proxy;
mod retries;
mod running;
mod sizes;
mod subscriptions;
mod support;
#[path = "../support/topics.rs"]
mod topics;
mod users;
