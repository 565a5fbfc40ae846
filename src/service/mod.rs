//! What a store can be asked to do, whether the engine does it or a server is asked to.

pub(crate) mod feed;
pub(crate) mod lifecycle;
pub(crate) mod operations;
pub(crate) mod report;

use serde::Deserialize;

use crate::rules::session::target::Target;
use crate::types::clock::IdSource;
use crate::types::error::Result;

/// Counts the releases that added to the operations, so that a client can refuse an older server.
#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only the protocol has it"))]
pub(crate) const REVISION: u32 = 2;

/// A request. [`operations`] lists them all.
#[cfg_attr(not(feature = "server"), allow(dead_code, reason = "only a server reads all of it"))]
pub(crate) trait Operation {
    /// What it is about: a session's [`Target`], or one of the subjects below.
    type Subject;
    type Answer;
    const TERMS: Terms;

    /// Refuses a request that is wrong in itself. A client does so before it sends, and a server again.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The access that this very request needs, where that can be more than its terms say.
    fn access(&self) -> Access {
        Self::TERMS.access
    }

    /// For an operation on an [`App`], the one user that it keeps to. No user's token opens any other.
    fn user(&self) -> Option<&str> {
        None
    }

    /// Gives the request whatever ids it lacks for a repeat of it to be recognized.
    fn identify(&mut self, _: &(dyn IdSource + 'static)) {}
}

/// What holds for every request of one operation.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "server"), allow(dead_code, reason = "only a server reads all of it"))]
pub(crate) struct Terms {
    /// Its method in the gRPC API, and its label in the metrics.
    pub name: &'static str,
    pub access: Access,
    /// Whether a client sends it again when no answer comes.
    pub is_repeated: bool,
    pub load: Load,
}

impl Terms {
    const fn read(name: &'static str) -> Self {
        Self { name, access: Access::Read, is_repeated: true, load: Load::Light }
    }

    /// A write whose repeat changes nothing more: by its nature, or by the ids or the nonce in it.
    const fn write(name: &'static str) -> Self {
        Self { access: Access::Write, ..Self::read(name) }
    }

    const fn load(self, load: Load) -> Self {
        Self { load, ..self }
    }

    const fn never_repeated(self) -> Self {
        Self { is_repeated: false, ..self }
    }
}

/// What a token may do to its apps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Access {
    /// Only the calls that change nothing.
    Read,
    /// Every call, reading and erasing included.
    Write,
}

/// What an operation costs a server, which has a limit for each kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Load {
    /// Its request holds only names and numbers.
    Light,
    /// Its request holds events, state or a summary.
    Payload,
    /// It reads many sessions, for as long as its client takes the answers.
    Scan,
    /// It lasts until its client leaves.
    Subscription,
}

/// The subject of an operation on a session that is not published yet.
#[derive(Debug)]
pub(crate) struct Unpublished(pub Target);

/// The subject of an operation on one app.
pub(crate) struct App(pub String);

/// The subject of an operation that needs a token for all apps.
pub(crate) struct WholeStore;

/// As much of the store as the caller may see. A server leaves the rest out of its answer.
pub(crate) struct Visible;
