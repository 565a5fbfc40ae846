//! The model of a whole store: its sessions, and the state that they share.

use std::collections::BTreeMap;
use std::time::SystemTime;

use longlog::{Error, Expiry, Result, SessionKey, State, StateDelta};

use super::command::{Command, Import, Planned, Reply, reply};
use super::session::{Session, assign};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub(super) sessions: BTreeMap<SessionKey, Session>,
    /// By app, and by user unless it is the app's own.
    shared: BTreeMap<(String, Option<String>), State>,
}

/// One commit of a sweep or an erasure. They come in no promised order.
#[derive(Clone, Debug)]
pub(super) enum Removal {
    Invocation(SessionKey, String),
    Session(SessionKey),
    UserState(SessionKey),
}

impl Model {
    /// Does a command at a time, and returns what the store must answer.
    pub fn apply(&mut self, command: &Command, now: SystemTime) -> Result<Reply> {
        let mut next = self.clone();
        let answer = next.attempt(command, now)?;
        for (key, session) in &mut next.sessions {
            let before = self.sessions.get(key).filter(|before| before.serial == session.serial);
            if before.is_some_and(|before| before != session) {
                session.changed_since_import = session.changed_since_import.and(Some(true));
            }
        }
        *self = next;
        Ok(answer)
    }

    /// Every state that a crash during a command may leave: from this one, to its full effect.
    pub fn candidates(&self, command: &Command, now: SystemTime) -> Vec<Self> {
        let mut states = vec![self.clone()];
        let removals = match command {
            Command::Expire(expiry) if !expiry.dry_run => self.sweep(expiry, now),
            Command::Erase { key, whole_user } => self.erasure(key, *whole_user),
            Command::Compact { key, policy } => {
                let mut state = self.clone();
                while let Some(session) = state.sessions.get_mut(key)
                    && let Some(window) = session.plan(policy)
                {
                    session.summarize(&window, 0);
                    session.changed_since_import = session.changed_since_import.and(Some(true));
                    states.push(state.clone());
                    if !window.has_more {
                        break;
                    }
                }
                Vec::new()
            }
            _ => Vec::new(),
        };
        for removal in &removals {
            let mut with_it = states.clone();
            with_it.iter_mut().for_each(|state| state.remove(removal, now));
            states.extend(with_it);
        }
        let mut last = self.clone();
        if last.apply(command, now).is_ok() && states.last() != Some(&last) {
            states.push(last);
        }
        states
    }

    /// The process that had an embedded store open is gone, and its leases with it.
    pub fn lose_owners(&mut self) {
        let runs = self.sessions.values_mut().flat_map(|session| session.runs.values_mut());
        runs.for_each(|run| run.lease_until = None);
    }

    /// May leave things half done if it fails.
    fn attempt(&mut self, command: &Command, now: SystemTime) -> Result<Reply> {
        Ok(match command {
            Command::Create { key, new, serial } => {
                self.share(key, &new.state);
                self.insert(key, Session::new(new, *serial, now)).map(reply)?
            }
            Command::Append { key, append } => {
                let session = self.session(key)?;
                let old = session.log.len();
                let answer = session.append(append, now)?;
                let new = session.log[old..].to_vec();
                new.iter().for_each(|record| self.share(key, &record.given.state_delta));
                answer
            }
            Command::Read { key, read } => reply(self.session(key)?.read(read)?),
            Command::Compact { key, policy } => reply(self.session(key)?.compact(policy)),
            Command::Plan(Planned { key, policy, .. }) => {
                reply(self.session(key)?.plan(policy).map(|window| (window.text, window.has_more)))
            }
            Command::Commit(Planned { key, window, serial, .. }) => {
                let window = window.as_ref().ok_or(Error::StalePlan)?;
                reply(self.session(key)?.commit(window, *serial)?)
            }
            Command::Prune { key } => reply(self.session(key)?.stop_keeping_history()),
            Command::Search { key, id, anew } => {
                reply(self.session(key)?.search((!anew).then_some(id)))
            }
            Command::Redact { key, seq } => {
                self.session(key)?.redact(*seq);
                reply(())
            }
            Command::Claim { key, id, from } => reply(self.session(key)?.claim(id, *from, now)?),
            Command::Hold { key, lease, renew } => {
                self.session(key)?.hold(lease, *renew, now).map(reply)?
            }
            Command::Abandon { key, id } => self.session(key)?.abandon(id, now).map(reply)?,
            Command::Rewind { key, before } => reply(self.session(key)?.rewind(before, now)?),
            Command::Fork { key, id, before, serial } => {
                let child = SessionKey { id: id.clone(), ..key.clone() };
                self.vacancy(&child)?;
                let copy = self.session(key)?.fork(before.as_ref(), *serial, now)?;
                self.insert(&child, copy).map(reply)?
            }
            Command::Edit { key, edit } => {
                self.session(key)?.edit(edit, now);
                reply(())
            }
            Command::Import(import) => self.import(import, now).map(reply)?,
            Command::Seed { key, state } => reply(self.seed(key, state)),
            Command::Delete { key } => reply(self.sessions.remove(key).is_some()),
            Command::Erase { key, whole_user } => {
                let before = self.sessions.len();
                self.erasure(key, *whole_user).iter().for_each(|removal| self.remove(removal, now));
                reply(before - self.sessions.len())
            }
            Command::Expire(expiry) => self.expire(expiry, now),
            Command::Wait(_) | Command::Reopen => reply(()),
        })
    }

    fn session(&mut self, key: &SessionKey) -> Result<&mut Session> {
        self.sessions.get_mut(key).ok_or_else(|| Error::SessionNotFound { key: key.clone() })
    }

    fn vacancy(&self, key: &SessionKey) -> Result<()> {
        self.sessions.get(key).map_or(Ok(()), |_| Err(Error::SessionExists { key: key.clone() }))
    }

    fn insert(&mut self, key: &SessionKey, session: Session) -> Result<()> {
        self.vacancy(key)?;
        self.sessions.insert(key.clone(), session);
        Ok(())
    }

    /// An import changes no shared state, and replaces only an import that is still untouched.
    fn import(&mut self, import: &Import, now: SystemTime) -> Result<()> {
        let mut session = Session::new(&import.new, import.serial, now);
        session.append(&import.append, now)?;
        session.runs.values_mut().for_each(|run| run.lease_until = None);
        import.state.iter().for_each(|state| session.end_with(state));
        session.changed_since_import = Some(false);
        if !import.publish {
            return Ok(());
        }
        self.sessions
            .retain(|key, old| *key != import.key || old.changed_since_import != Some(false));
        self.insert(&import.key, session)
    }
}

/// Shared state.
impl Model {
    pub(super) fn shared_state(&self, key: &SessionKey) -> State {
        let owners = [None, Some(key.user.clone())].map(|user| (key.app.clone(), user));
        owners.iter().filter_map(|owner| self.shared.get(owner)).flatten().map(clone_pair).collect()
    }

    fn share(&mut self, key: &SessionKey, delta: &StateDelta) {
        for (prefix, user) in [("app:", None), ("user:", Some(key.user.clone()))] {
            let state = self.shared.entry((key.app.clone(), user)).or_default();
            assign(state, delta, |name| name.starts_with(prefix));
        }
    }

    /// Returns the keys that hold another value.
    fn seed(&mut self, key: &SessionKey, seeds: &StateDelta) -> Vec<String> {
        let mut skipped = Vec::new();
        for (name, value) in seeds.iter() {
            match (self.shared_state(key).get(name), value) {
                (None, Some(value)) => self.share(key, &StateDelta::new().set(name, value.clone())),
                (Some(present), Some(value)) if present != value => skipped.push(name.to_owned()),
                _ => {}
            }
        }
        skipped
    }
}

/// Expiry and erasure.
impl Model {
    /// What a sweep removes: overdue invocations, then the idle sessions that nothing else holds.
    pub(super) fn sweep(&self, expiry: &Expiry, now: SystemTime) -> Vec<Removal> {
        let mut removals = Vec::new();
        for (key, session) in &self.sessions {
            let mut is_busy = false;
            for (id, run) in session.runs.iter().filter(|(_, run)| run.is_unfinished()) {
                let is_idle = expiry.abandon_after.is_some_and(|idle| run.updated_at + idle <= now);
                if is_idle && run.status(now).is_some_and(|status| status.is_resumable()) {
                    removals.push(Removal::Invocation(key.clone(), id.clone()));
                } else {
                    is_busy = true;
                }
            }
            if session.has_outlived(expiry, now) && !is_busy {
                removals.push(Removal::Session(key.clone()));
            }
        }
        removals
    }

    fn expire(&mut self, expiry: &Expiry, now: SystemTime) -> Reply {
        let outlived = self.sessions.values().filter(|it| it.has_outlived(expiry, now)).count();
        let (mut abandoned, mut deleted) = (Vec::new(), Vec::new());
        for removal in self.sweep(expiry, now) {
            if !expiry.dry_run {
                self.remove(&removal, now);
            }
            match removal {
                Removal::Invocation(key, id) => abandoned.push((key, id)),
                Removal::Session(key) | Removal::UserState(key) => deleted.push(key),
            }
        }
        reply((abandoned, &deleted, outlived - deleted.len()))
    }

    fn erasure(&self, key: &SessionKey, whole_user: bool) -> Vec<Removal> {
        let is_meant = |other: &&SessionKey| {
            (&other.app, &other.user) == (&key.app, &key.user) && (whole_user || other.id == key.id)
        };
        let sessions = self.sessions.keys().filter(is_meant).cloned().map(Removal::Session);
        sessions.chain(whole_user.then(|| Removal::UserState(key.clone()))).collect()
    }

    fn remove(&mut self, removal: &Removal, now: SystemTime) {
        match removal {
            Removal::Session(key) => drop(self.sessions.remove(key)),
            Removal::UserState(key) => {
                self.shared.remove(&(key.app.clone(), Some(key.user.clone())));
            }
            Removal::Invocation(key, id) => {
                let session = self.session(key).expect("its session goes after it");
                session.abandon(id, now).expect("it is paused or interrupted");
                session.changed_since_import = session.changed_since_import.and(Some(true));
            }
        }
    }
}

fn clone_pair<A: Clone, B: Clone>((a, b): (&A, &B)) -> (A, B) {
    (a.clone(), b.clone())
}
