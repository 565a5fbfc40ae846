//! Whether a store equals a model, in everything that its public API can show.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Debug};
use std::time::SystemTime;

use longlog::{
    Error, InvocationInfo, InvocationQuery, Json, LoggedEvent, Read, Result, Seq, SessionInfo,
    SessionKey, SessionQuery, StateDelta, Step, Store,
};

use super::Model;
use super::invocation::Run;
use super::script::SESSIONS;
use super::session::{Record, STORE, Session, since_epoch};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// The store could not be read.
    Failed(Error),
    /// The store gave another answer than the model.
    Differs(String),
}

impl From<Error> for Mismatch {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed(error) => write!(f, "a read failed: {error}"),
            Self::Differs(how) => f.write_str(how),
        }
    }
}

impl std::error::Error for Mismatch {}

pub(super) type Checked = Result<(), Mismatch>;

fn same<T: PartialEq + Debug>(what: impl fmt::Display, store: T, model: T) -> Checked {
    if store == model {
        return Ok(());
    }
    Err(Mismatch::Differs(format!("{what}\n  store: {store:?}\n  model: {model:?}")))
}

pub(super) fn holds(property: impl fmt::Display, is_true: bool) -> Checked {
    same(property, is_true, true)
}

/// Keeps "that was pruned" as an answer to compare, and any other error as a failure to read.
fn unless_pruned<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if !matches!(error, Error::Pruned { .. }) => Err(error),
        answer => Ok(answer),
    }
}

impl Model {
    /// Compares the store with this model, as of the clock in the store's options.
    pub fn check(&self, store: &Store) -> Checked {
        let now = store.options().clock.as_ref().expect("the store has a test clock").now();
        self.check_listings(store)?;
        self.check_invocations(store, now)?;
        for key in SESSIONS.map(SessionKey::from) {
            let mut state = self.shared_state(&key);
            same("shared state", &store.shared_state(&key.app, Some(&key.user))?, &state)?;
            let Some(model) = self.sessions.get(&key) else { continue };
            let session = store.session(&key)?;
            state.extend(model.state_after(model.last_seq()).clone());
            same(format_args!("the state of {key}"), session.state()?, state)?;
            model.check(&session).map_err(|mismatch| match mismatch {
                Mismatch::Differs(how) => Mismatch::Differs(format!("in {key}, {how}")),
                failed => failed,
            })?;
        }
        Ok(())
    }

    fn check_listings(&self, store: &Store) -> Checked {
        let keys = |query: SessionQuery| -> Result<Vec<_>> {
            store.sessions(query.page_size(2)).map(|info| Ok(info?.key)).collect()
        };
        let all = keys(SessionQuery::default())?.into_iter().collect::<BTreeSet<_>>();
        same("the sessions", Vec::from_iter(&all), Vec::from_iter(self.sessions.keys()))?;

        let shop = || SessionQuery::app("shop");
        let labelled = shop().label("team", "true");
        for query in
            [shop(), shop().user("ann"), labelled.clone(), labelled.label("urgent", "true")]
        {
            let mut listed = Vec::from_iter(self.sessions.iter().filter(|(key, session)| {
                query.app.as_ref() == Some(&key.app)
                    && query.user.as_ref().is_none_or(|user| *user == key.user)
                    && query.labels.iter().all(|(name, it)| session.labels.get(name) == Some(it))
            }));
            listed.sort_by_key(|(_, session)| Reverse(session.updated_at));
            let listed = listed.into_iter().map(|(key, _)| key.clone()).collect();
            same(format_args!("the listing of {query:?}"), keys(query.clone())?, listed)?;
        }
        Ok(())
    }

    fn check_invocations(&self, store: &Store, now: SystemTime) -> Checked {
        for mut query in [InvocationQuery::default(), InvocationQuery::unfinished()] {
            query.page_size = 16;
            let mut listed: Vec<InvocationInfo> =
                store.invocations(query.clone()).collect::<Result<_>>()?;
            listed.sort_by(|a, b| (&a.session, &a.id).cmp(&(&b.session, &b.id)));
            let mut listed = listed.iter().map(|it| {
                (
                    &it.session,
                    &it.id,
                    it.status,
                    it.epoch.0,
                    &*it.reason,
                    it.first_seq,
                    it.updated_at,
                )
            });
            for (key, session) in &self.sessions {
                for (id, run) in
                    session.runs.iter().filter(|(_, it)| !query.unfinished || it.is_unfinished())
                {
                    let Some(status) = run.status(now) else { continue };
                    let reason = match run.standing() {
                        Some(Step::Paused { reason } | Step::Failed { reason }) => reason,
                        _ => "",
                    };
                    let first = session.first_event(id).map(Seq);
                    let model = (key, id, status, run.epoch, reason, first, run.updated_at);
                    same("an invocation", listed.next(), Some(model))?;
                }
            }
            same("an invocation", listed.next(), None)?;
        }
        Ok(())
    }
}

impl Session {
    fn check(&self, session: &longlog::Session) -> Checked {
        self.check_info(&session.info()?)?;
        let stored: Vec<_> = session.events(Read::all()).collect::<Result<_>>()?;
        same_events("the log", &stored, self.log.iter().filter(|record| !record.pruned))?;

        self.check_picks(session)?;

        let mut gone =
            self.log.iter().filter(|it| it.pruned && it.is_live() && it.given.scope.is_none());
        holds(
            "nothing is deleted that its summarizer was not shown",
            gone.all(|it| it.was_summarized),
        )?;

        let (covered, last) = (self.covered(), self.last_seq());
        for seq in BTreeSet::from([0, covered / 2, covered, (covered + last) / 2, last]) {
            let replayed = unless_pruned(session.state_at(Seq(seq)))?;
            same(format_args!("the state replayed to {seq}"), replayed, self.state_at(seq))?;
        }
        self.check_summaries(session)?;
        [0, 1 + last as usize % 3]
            .into_iter()
            .try_for_each(|keep| self.check_context(session, keep))?;
        // Those that ended long ago would be most of the time that a check takes.
        let recent = self
            .runs
            .iter()
            .rev()
            .enumerate()
            .filter(|(age, (_, run))| *age < 4 || run.is_unfinished());
        recent.map(|(_, run)| run).try_for_each(|(id, run)| self.check_replay(session, id, run))
    }

    fn check_picks(&self, session: &longlog::Session) -> Checked {
        let read = |read| session.events(read).collect::<Result<Vec<_>>>();
        let live = self.log.iter().filter(|record| !record.pruned && record.is_live());
        let filed = BTreeMap::from_iter(live.filter_map(|it| Some((it.given.key.as_ref()?, it))));
        same_events("the newest under each key", &read(Read::keys(""))?, filed.into_values())?;
        let some = self.log.iter().rev().step_by(3).take(4);
        let picked = read(Read::at(some.clone().map(|record| Seq(record.seq))).backward())?;
        same_events("the events at some positions", &picked, some.filter(|record| !record.pruned))
    }

    fn check_info(&self, info: &SessionInfo) -> Checked {
        let (pruned, stored): (Vec<_>, Vec<_>) = self.log.iter().partition(|record| record.pruned);
        let payload_bytes = stored.iter().map(|record| record.given.payload.len() as u64).sum();
        let unfinished = self.runs.values().filter(|run| run.is_unfinished()).count() as u64;
        same("last_seq", info.last_seq.0, self.last_seq())?;
        same("covered_seq", info.covered_seq.0, self.covered())?;
        same("unbroken_from", info.unbroken_from.0, self.unbroken_from())?;
        same("pruned_events", info.pruned_events, pruned.len() as u64)?;
        same("payload_bytes", info.payload_bytes, payload_bytes)?;
        same("unfinished_invocations", info.unfinished_invocations, unfinished)?;
        same("created_at", since_epoch(info.created_at), self.created_at)?;
        same("updated_at", since_epoch(info.updated_at), self.updated_at)?;
        if let Some(newest) = self.log.last().filter(|newest| !newest.pruned) {
            same("last_timestamp", info.last_timestamp, Some(newest.timestamp))?;
        }
        same("redactions", info.redactions, self.redactions)?;
        same("kept_from", info.kept_from.map(|seq| seq.0), self.kept_from)?;
        same("keep_history", info.keep_history, self.keep_history)?;
        same("imported", info.imported.as_ref().map(|it| it.changed), self.changed_since_import)?;
        same(
            "details",
            (&info.title, &info.labels, info.ttl),
            (&self.title, &self.labels, self.ttl),
        )
    }

    /// A summary's text lists what its writer was given, so this also shows what covers each event.
    fn check_summaries(&self, session: &longlog::Session) -> Checked {
        let (set, live) = (session.working_set()?, self.live_summaries());
        same("the number of summaries", set.summaries.len(), live.len())?;
        for (summary, model) in set.summaries.iter().zip(live.iter().map(|it| &it.window)) {
            let range = (summary.first_seq.0, summary.last_seq.0);
            same("a summary", (range, &summary.text), ((model.first, model.last), &model.text))?;
            same("a snapshot", &summary.state, self.state_after(model.last))?;
            same_events(
                "an overlap",
                &summary.overlap,
                model.overlap.iter().map(|seq| self.at(*seq)),
            )?;
        }
        let (covered, uncovered) = self.log.split_at(self.covered() as usize);
        same_events("the working set", &set.events, uncovered)?;

        let ids = set.pinned.iter().chain(&set.events).filter_map(|it| it.invocation_id.clone());
        let began_covered = |id: &String| {
            self.runs.get(id).and_then(|run| run.first).is_some_and(|first| first <= self.covered())
        };
        same(
            "the covered invocations",
            &set.covered_invocations,
            &ids.filter(began_covered).collect(),
        )?;

        // An event that was covered before its invocation began may be there or not.
        let (held, served) =
            (self.held(), BTreeSet::from_iter(set.pinned.iter().map(|it| it.seq.0)));
        let pinned =
            covered.iter().filter(|record| record.is_live() && !record.pruned).filter(|record| {
                let run = self.run_of(record).filter(|run| run.is_unfinished());
                held.contains(&record.seq)
                    || run.is_some_and(|run| {
                        run.steps[0].at < record.seq || served.contains(&record.seq)
                    })
            });
        same_events("the pinned events", &set.pinned, pinned)
    }

    fn check_context(&self, session: &longlog::Session, keep: usize) -> Checked {
        let context = session.context_keeping(keep)?;
        same("a context's summaries", context.summaries.len(), self.live_summaries().len())?;
        self.check_shown(&context, keep)?;
        self.check_prompt(&context)?;
        same("the usage", (context.usage.tokens, context.usage.estimated), self.usage(&context))
    }

    fn check_replay(&self, session: &longlog::Session, id: &str, run: &Run) -> Checked {
        if run.steps.is_empty() {
            return Ok(());
        }
        let replay = unless_pruned(session.replay(id))?;
        same(format_args!("whether {id} is forgotten"), replay.is_err(), run.forgotten)?;
        let Ok(replay) = replay else { return Ok(()) };
        let events = self
            .log
            .iter()
            .filter(|it| it.is_of(id) && run.includes(it) && it.is_live() && !it.pruned);
        same_events(&format!("the events of {id}"), &replay.events, events)?;

        let (mut agents, mut finished) = (BTreeMap::new(), BTreeSet::new());
        let (mut pending, mut completed) = (Vec::<(_, _, _)>::new(), Vec::new());
        for saved in &run.steps {
            match saved.step.clone() {
                Step::AgentSaved { agent, state } => {
                    finished.remove(&agent);
                    agents.insert(agent, state);
                }
                Step::AgentFinished { agent } => drop(finished.insert(agent)),
                Step::CallStarted { call, arguments, .. }
                    if pending.iter().all(|it| it.0 != call) =>
                {
                    pending.push((call, arguments, Some(saved.at.to_string())));
                }
                Step::CallFinished { call, result } => {
                    let started = pending.extract_if(.., |it| it.0 == call).next();
                    completed.push((call, started.map_or_else(Json::null, |it| it.1), result));
                }
                _ => {}
            }
        }
        same(
            format_args!("the agents of {id}"),
            (replay.agents, replay.finished_agents),
            (agents, finished),
        )?;
        let position_in = |key: &str| key.split('-').nth(1).map(str::to_owned);
        let calls = replay.pending_calls.into_iter();
        let calls = calls.map(|it| (it.id, it.arguments, position_in(&it.idempotency_key)));
        same(format_args!("the pending calls of {id}"), calls.collect(), pending)?;
        let calls = replay.completed_calls.into_iter().map(|it| (it.id, it.arguments, it.result));
        same(format_args!("the completed calls of {id}"), calls.collect(), completed)
    }
}

pub(super) fn same_events<'a>(
    what: &str,
    store: &[LoggedEvent],
    model: impl IntoIterator<Item = &'a Record>,
) -> Checked {
    let model = Vec::from_iter(model);
    let seqs = Vec::from_iter(store.iter().map(|event| event.seq.0));
    same(what, seqs, model.iter().map(|record| record.seq).collect())?;
    store.iter().zip(model).try_for_each(|(logged, record)| {
        let mut event = logged.event.clone();
        if event.author == STORE {
            (event.id, event.state_delta) = (String::new(), StateDelta::new());
        }
        let store = (event, logged.redacted, logged.rewound, logged.rewinds_to.map(|seq| seq.0));
        let model = (
            record.given.clone().timestamp(record.timestamp),
            record.redacted,
            record.undone,
            record.rewinds_to,
        );
        same(format_args!("event {} of {what}", record.seq), store, model)
    })
}
