//! What a store tells of itself: the progress and the findings of maintenance, and its server.

use std::fmt;

use crate::types::session::SessionKey;

/// How far an activity has come. The counts start again with each activity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done.
    pub activity: Activity,
    /// The records so far, or for [`Activity::CheckingSessions`] the sessions.
    pub done: u64,
    /// How many there will be, where that is known.
    pub total: Option<u64>,
}

/// One pass over a store or a backup.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// Reading a backup through, before anything is written.
    CheckingBackup,
    /// Writing records to a backup or a new store.
    Copying,
    /// Reading a new store back.
    Comparing,
    /// Checking each record by itself.
    CheckingRecords,
    /// Checking each session's records against each other.
    CheckingSessions,
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CheckingBackup => "checking the backup",
            Self::Copying => "copying records",
            Self::Comparing => "comparing the copy",
            Self::CheckingRecords => "checking records",
            Self::CheckingSessions => "checking sessions",
        })
    }
}

/// What a verification found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// How many sessions there are.
    pub sessions: u64,
    /// How many events they store.
    pub events: u64,
    /// How many records there are, of all kinds.
    pub records: u64,
    /// The first thousand problems.
    pub problems: Vec<Problem>,
    /// How many more there are.
    pub unlisted_problems: u64,
}

impl Verification {
    /// Whether nothing is wrong.
    pub fn is_sound(&self) -> bool {
        self.problems.is_empty()
    }
}

/// Something that is wrong with a store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The session that it is in, where that can be told.
    pub session: Option<SessionKey>,
    /// What is wrong. It quotes no payload and no state value.
    pub detail: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.session.iter().try_for_each(|session| write!(f, "{session}: "))?;
        f.write_str(&self.detail)
    }
}

/// What a salvage rescued, and what it could not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Salvage {
    /// What the new store holds.
    pub rescued: Verification,
    /// Each session that was left behind, and each other loss.
    pub losses: Vec<Problem>,
}

/// What a backup holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backup {
    /// How many sessions.
    pub sessions: u64,
    /// How many stored events.
    pub events: u64,
    /// How many records, of all kinds.
    pub records: u64,
    /// The size of the file.
    pub bytes: u64,
}

/// What a server says of itself.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only a client asks"))]
pub(crate) struct ServerInfo {
    pub version: String,
    /// The format that its store is in.
    pub format: u32,
    /// See [`REVISION`](super::REVISION).
    pub revision: u32,
    pub request_max_bytes: usize,
    pub resumability: bool,
    pub lease: Option<std::time::Duration>,
}
