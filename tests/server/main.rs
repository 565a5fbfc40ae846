//! The server and its client, over real loopback connections.

#![cfg(feature = "server")]
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic as it does")]

mod sizes;
mod support;
