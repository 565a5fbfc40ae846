//! A reference model of the store, and the operations that drive both.
//!
//! The model forgets nothing and has no index: it keeps each session's whole history, and works
//! every answer out from that. It needs only `longlog` and `arbitrary`, so the fuzzers share it.
//!
//! ```text
//! let command = script.command(&op, &model, now);   // an arbitrary `Op`, made concrete
//! clock.advance(command.takes());
//! let expected = model.apply(&command, clock.now());
//! assert_eq!(command.run(&store), expected);
//! model.check(&store)?;
//! ```
//!
//! After a command whose outcome is unknown, the store must equal one of [`Model::candidates`].
//! Go on from that one; to retry, apply and run the same command again.

#![allow(dead_code, unused_imports, reason = "each driver uses a part")]

mod check;
mod command;
mod compaction;
mod context;
mod invocation;
mod op;
mod prompt;
mod recall;
mod script;
mod session;
mod store;

pub use check::Mismatch;
pub use command::{Command, Reply, with_embedder};
pub use op::Op;
pub use script::Script;
pub use store::Model;
