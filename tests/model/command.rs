//! Concrete commands, and how each is given to a real store.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use longlog::{
    Append, Compacted, CompactionPolicy, Edit, Epoch, Error, Expiry, Lease, LoggedEvent,
    NewSession, Plan, Point, Publication, Read, Redaction, Result, Search, Seq, SessionKey, State,
    StateDelta, Store, Ticket,
};

use super::compaction::{Window, summary_text};

/// A `serial` is a number that no other command has.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a test holds few of them at a time")]
pub enum Command {
    Create {
        key: SessionKey,
        new: NewSession,
        serial: u64,
    },
    Append {
        key: SessionKey,
        append: Append,
    },
    Read {
        key: SessionKey,
        read: Read,
    },
    Compact {
        key: SessionKey,
        policy: CompactionPolicy,
    },
    Plan(Planned),
    Commit(Planned),
    Prune {
        key: SessionKey,
    },
    /// For the id of an event, which is also its text.
    Search {
        key: SessionKey,
        id: String,
        anew: bool,
    },
    Redact {
        key: SessionKey,
        seq: u64,
    },
    Claim {
        key: SessionKey,
        id: String,
        from: Option<Epoch>,
    },
    Hold {
        key: SessionKey,
        lease: Lease,
        renew: bool,
    },
    Abandon {
        key: SessionKey,
        id: String,
    },
    Rewind {
        key: SessionKey,
        before: Point,
    },
    Fork {
        key: SessionKey,
        id: String,
        before: Option<Point>,
        serial: u64,
    },
    Edit {
        key: SessionKey,
        edit: Edit,
    },
    Import(Import),
    Seed {
        key: SessionKey,
        state: StateDelta,
    },
    Delete {
        key: SessionKey,
    },
    Erase {
        key: SessionKey,
        whole_user: bool,
    },
    Expire(Expiry),
    Wait(Duration),
    /// For the driver to do, with [`Model::lose_owners`](super::Model::lose_owners) if need be.
    Reopen,
}

/// A compaction's plan on both sides: the model's window, and the store's ticket once it has run.
#[derive(Clone, Debug)]
pub struct Planned {
    pub(super) key: SessionKey,
    pub(super) policy: CompactionPolicy,
    pub(super) window: Option<Window>,
    pub(super) ticket: Arc<OnceLock<Ticket>>,
    pub(super) serial: u64,
}

#[derive(Clone, Debug)]
pub struct Import {
    pub(super) key: SessionKey,
    pub(super) new: NewSession,
    pub(super) append: Append,
    pub(super) state: Option<State>,
    pub(super) publish: bool,
    pub(super) serial: u64,
}

/// What a command returned, written out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply(String);

pub(super) fn reply(value: impl Debug) -> Reply {
    Reply(format!("{value:?}"))
}

/// The model does not know how the store words a refusal.
pub(super) fn invalid() -> Error {
    Error::Invalid { reason: String::new() }
}

impl Command {
    pub(super) const BRIEF: Duration = Duration::from_secs(1);

    /// How far the driver moves the clock before this command.
    pub fn takes(&self) -> Duration {
        if let Self::Wait(time) = self { Self::BRIEF + *time } else { Self::BRIEF }
    }

    pub fn run(&self, store: &Store) -> Result<Reply> {
        let reworded = |error| if let Error::Invalid { .. } = error { invalid() } else { error };
        self.call(store).map_err(reworded)
    }

    fn call(&self, store: &Store) -> Result<Reply> {
        let at = |key: &SessionKey| store.attach(key, None);
        Ok(match self {
            Self::Create { key, new, .. } => {
                reply(store.create_session(key, new.clone()).map(drop)?)
            }
            Self::Append { key, append } => {
                let done = at(key).append(append.clone())?;
                let positions: Vec<_> =
                    done.positions.iter().map(|it| (it.seq.0, it.retried)).collect();
                reply((positions, done.last_seq.0, done.lease))
            }
            Self::Read { key, read } => {
                reply(seqs(&at(key).events(read.clone()).collect::<Result<Vec<_>>>()?))
            }
            Self::Compact { key, policy } => {
                let done =
                    store.session(key)?.compact_with(policy, &|plan: &Plan| Ok(describe(plan)))?;
                reply(done.iter().map(figures).collect::<Vec<_>>())
            }
            Self::Plan(planned) => {
                let plan = at(&planned.key).plan_compaction(&planned.policy)?;
                reply(plan.map(|plan| {
                    planned.ticket.get_or_init(|| plan.ticket.clone());
                    (describe(&plan), plan.has_more())
                }))
            }
            Self::Commit(Planned { key, window, ticket, .. }) => {
                // A store that a fuzzer has damaged may have given no plan where the model did.
                let (window, ticket) = window.as_ref().zip(ticket.get()).ok_or_else(invalid)?;
                reply(figures(&at(key).commit_compaction(ticket, &window.text)?))
            }
            Self::Prune { key } => reply(at(key).prune()?),
            Self::Search { key, id, anew } => {
                let hits = if *anew {
                    let session = with_embedder(store)?.attach(key.clone(), None);
                    session.reindex()?;
                    session.search(&Search::new("anything").limit(1000))?
                } else {
                    at(key).search(&Search::new(id))?
                };
                let events = hits.iter().filter(|hit| hit.summary_from.is_none());
                let mut seqs = Vec::from_iter(events.map(|hit| hit.seq.0));
                seqs.sort_unstable();
                reply(seqs)
            }
            Self::Redact { key, seq } => {
                reply(at(key).redact(&Redaction::of([Seq(*seq)])).map(drop)?)
            }
            Self::Claim { key, id, from: None } => reply(at(key).resume(id)?.0),
            Self::Claim { key, id, from: Some(epoch) } => reply(at(key).take_over(id, *epoch)?.0),
            Self::Hold { key, lease, renew: true } => at(key).renew(lease).map(reply)?,
            Self::Hold { key, lease, renew: false } => at(key).release(lease).map(reply)?,
            Self::Abandon { key, id } => at(key).abandon(id).map(reply)?,
            Self::Rewind { key, before } => reply(at(key).rewind(before.clone())?.seq.0),
            Self::Fork { key, id, before, .. } => {
                reply(at(key).fork(id, before.clone()).map(drop)?)
            }
            Self::Edit { key, edit } => reply(at(key).edit(edit).map(drop)?),
            Self::Import(import) => import.run(store).map(reply)?,
            Self::Seed { key, state } => {
                reply(store.seed_shared_state(&key.app, &key.user, state)?)
            }
            Self::Delete { key } => reply(at(key).delete()?),
            Self::Erase { key, whole_user: false } => reply(u64::from(store.erase_session(key)?)),
            Self::Erase { key, whole_user: true } => reply(store.erase_user(&key.app, &key.user)?),
            Self::Expire(expiry) => {
                let mut done = store.expire(expiry)?;
                let mut abandoned: Vec<_> =
                    done.abandoned.iter().map(|it| (&it.session, &it.id)).collect();
                abandoned.sort();
                done.sessions.sort();
                reply((abandoned, done.sessions, done.spared))
            }
            Self::Wait(_) | Self::Reopen => reply(()),
        })
    }
}

impl Import {
    pub(super) const SOURCE: &str = "script";

    /// It replaces whatever has its name, if the store lets it.
    fn run(&self, store: &Store) -> Result<()> {
        let mut publication = Publication::default();
        (publication.source, publication.state) = (Some(Self::SOURCE.into()), self.state.clone());
        publication.replace = match store.session(&self.key) {
            Err(Error::SessionNotFound { .. }) => None,
            found => found?.incarnation(),
        };
        let draft = store.draft_session(&self.key, self.new.clone())?;
        draft.append(self.append.clone())?;
        if self.publish {
            draft.publish(&publication)?;
        }
        Ok(())
    }
}

/// A summary that is a list of all that its writer was given.
fn describe(plan: &Plan) -> String {
    let absorbs: Vec<_> = plan.absorbs.iter().map(|summary| summary.last_seq.0).collect();
    let range = (plan.first_seq.0, plan.last_seq.0);
    let words = BTreeSet::from_iter(plan.text.split_whitespace());
    let rendered = plan.events.iter().filter(|event| words.contains(&*event.id));
    summary_text(range, &absorbs, &seqs(&plan.overlap), &seqs(&Vec::from_iter(rendered.cloned())))
}

fn seqs(events: &[LoggedEvent]) -> Vec<u64> {
    events.iter().map(|event| event.seq.0).collect()
}

fn figures(done: &Compacted) -> [u64; 4] {
    [done.first_seq.0, done.last_seq.0, done.absorbed_summaries, done.pruned_events]
}

/// The store with an embedder whose vectors mean nothing.
pub fn with_embedder(store: &Store) -> Result<Store> {
    let vector = |text: &String| Vec::from_iter(text.bytes().cycle().take(12).map(f32::from));
    let embed = move |texts: &[String]| Ok(texts.iter().map(vector).collect());
    let mut options = store.options().clone();
    options.embedder = Some(longlog::Embedder::function("bytes", embed));
    store.with_options(options)
}
