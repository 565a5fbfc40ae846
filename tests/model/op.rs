//! The operations as a fuzzer or proptest draws them. A number picks among what exists by then.

use arbitrary::Arbitrary;

#[derive(Arbitrary, Clone, Debug)]
pub struct Op {
    pub(super) session: u8,
    pub(super) kind: Kind,
}

/// Each variant is as likely as the next, so the destructive and the rare share one.
#[derive(Arbitrary, Clone, Debug)]
pub(super) enum Kind {
    /// A whole invocation in one append, up to its last step.
    Turn {
        events: [Sketch; 3],
        last: Move,
    },
    /// Events that name an invocation and hold no lease.
    Say {
        invocation: u8,
        events: [Sketch; 2],
        expect: Expect,
    },
    /// Events and checkpoints under a lease.
    Work {
        invocation: u8,
        epoch: Age,
        entries: [Item; 3],
        expect: Expect,
    },
    Own {
        invocation: u8,
        action: Ownership,
    },
    Compact {
        policy: Policy,
    },
    Step(Step),
    Rare(Rare),
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) enum Step {
    Begin { invocation: u8 },
    Plan { policy: Policy },
    Commit { plan: u8 },
    Retry { append: u8, how: Retry },
    Rewind { to: Target },
    Search { back: u8, anew: bool },
    Read { from: Option<u8>, to: Option<u8>, tail: Option<u8>, limit: Option<u8>, backward: bool },
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) enum Rare {
    Create {
        start: Start,
    },
    /// A framework's own rewind marker.
    Mark {
        to: Target,
        change: Change,
    },
    Fork {
        child: u8,
        at: Option<Target>,
    },
    Prune,
    Redact {
        back: u8,
    },
    Edit {
        details: Details,
        keep_history: bool,
    },
    Wait {
        seconds: u8,
    },
    Reopen,
    Rarest(Rarest),
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) enum Rarest {
    Delete,
    Erase {
        whole_user: bool,
    },
    Expire {
        default_ttl: Option<u8>,
        abandon_after: Option<u8>,
        dry_run: bool,
    },
    Import {
        start: Start,
        events: [Sketch; 3],
        last: Move,
        state: Option<Change>,
        publish: bool,
    },
    Seed {
        change: Change,
    },
    /// More events than one window takes.
    Flood {
        pattern: [Sketch; 5],
    },
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) struct Sketch {
    pub role: Role,
    pub change: Option<Change>,
    /// Chooses an author, a scope, an anchor, a token count, a timestamp and its keys.
    pub extras: u16,
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) enum Role {
    Text,
    Call { id: u8, long_running: bool },
    TwoCalls { id: u8 },
    Result { id: u8 },
    Interim { id: u8 },
    ResultAndCall { id: u8 },
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) struct Change {
    pub key: u8,
    pub value: u8,
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) enum Item {
    Event(Sketch),
    Checkpoint(Move),
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) enum Move {
    Save(u8),
    FinishAgent(u8),
    StartCall(u8),
    FinishCall(u8),
    Pause,
    Complete,
    Fail,
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) enum Ownership {
    Resume,
    TakeOver(Age),
    Renew(Age),
    Release(Age),
    Abandon,
}

/// How far behind the present a caller is: most often not at all.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) struct Age(u8);

impl Age {
    pub fn of(self, present: u64) -> u64 {
        present.saturating_sub(u64::from(self.0 % 6 == 5))
    }
}

pub(super) type Expect = Option<Age>;

#[derive(Arbitrary, Clone, Debug)]
pub(super) enum Retry {
    Same,
    WithNewEvent(Sketch),
    WithOtherContent,
    /// To the operation's session, which may be a fork of the first.
    Elsewhere,
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) enum Target {
    /// Counted back from one past the end.
    Seq(u8),
    Event(u8),
    Invocation(u8),
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) struct Policy {
    pub interval: u8,
    pub overlap: u8,
    pub retention: u8,
    pub tokens: Option<u8>,
    pub summaries: u8,
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) struct Start {
    pub keep_history: bool,
    pub state: [Change; 2],
    pub details: Details,
}

#[derive(Arbitrary, Clone, Debug)]
pub(super) struct Details {
    pub title: Option<Option<u8>>,
    pub label: Option<(bool, Option<bool>)>,
    pub ttl: Option<Option<u8>>,
}
