//! `invocations`, `resume` and `abandon`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use console::{Style, style};
use longlog::{
    CompletedCall, Epoch, InvocationQuery, Json, LoggedEvent, PendingCall, Replay, Seq, SessionKey,
    Status, Store,
};
use serde::Serialize;

use super::Shell;
use super::arguments::{SessionName, Width};
use crate::cli::Result;
use crate::cli::terminal::Output;
use crate::cli::view::event::EventLines;
use crate::cli::view::json::Invocation;
use crate::cli::view::table::Table;
use crate::cli::view::text::{escape, time};

#[derive(clap::Args)]
pub struct List {
    /// Only this application's
    app: Option<String>,
    /// Only this user's
    user: Option<String>,
    /// Only this session's
    session: Option<String>,
    /// Only those that are running, paused or interrupted
    #[arg(long)]
    unfinished: bool,
}

impl List {
    pub fn run(self, shell: &mut Shell) -> Result {
        let store = shell.open()?;
        if let (Some(app), Some(user), Some(id)) = (&self.app, &self.user, &self.session) {
            store.session((app, user, id))?;
        }
        let mut query = InvocationQuery::default();
        (query.app, query.user, query.session) = (self.app, self.user, self.session);
        query.unfinished = self.unfinished;

        let mut table = Table::new(&["APP", "USER", "SESSION", "INVOCATION", "UPDATED", "STATUS"]);
        for info in store.invocations(query) {
            let info = info?;
            if shell.json {
                shell.out.json(&Invocation::from(&info))?;
                continue;
            }
            let SessionKey { app, user, id } = &info.session;
            let mut cells = [app, user, id, &info.id].map(escape).to_vec();
            cells.extend([time(info.updated_at), standing(info.status, &info.reason)]);
            table.row(&mut shell.out, cells)?;
        }
        if !table.finish(&mut shell.out)? && !shell.json {
            shell.out.note(if self.unfinished {
                "no unfinished invocations"
            } else {
                "no invocations"
            })?;
        }
        Ok(())
    }
}

fn standing(status: Status, reason: &str) -> String {
    let colour = match status {
        Status::Running => Style::new().green(),
        Status::Paused => Style::new().yellow(),
        Status::Interrupted | Status::Failed => Style::new().red(),
        _ => Style::new().dim(),
    };
    let status = colour.apply_to(status);
    if reason.is_empty() { status.to_string() } else { format!("{status}: {}", escape(reason)) }
}

/// An invocation, which need not be named if it is its session's only unfinished one.
#[derive(clap::Args)]
struct InvocationName {
    #[command(flatten)]
    name: SessionName,
    /// The invocation's id [default: the session's only unfinished one]
    invocation: Option<String>,
}

impl InvocationName {
    fn resolve(&self, shell: &mut Shell) -> Result<(longlog::Session, String)> {
        let store = shell.open()?;
        let session = store.session(&self.name)?;
        let id =
            self.invocation.clone().map_or_else(|| only_unfinished(&store, session.key()), Ok)?;
        Ok((session, id))
    }
}

fn only_unfinished(store: &Store, key: &SessionKey) -> Result<String> {
    let unfinished = store.invocations(InvocationQuery::unfinished().session(key));
    match &unfinished.take(2).collect::<Result<Vec<_>, _>>()?[..] {
        [only] => Ok(only.id.clone()),
        [] if !store.options().resumability => Err(longlog::Error::ResumabilityOff.into()),
        [] => Err(format!("{key} has no unfinished invocation").into()),
        _ => Err(format!(
            "{key} has several unfinished invocations; name one of those that \
             `longlog invocations --unfinished` lists"
        )
        .into()),
    }
}

#[derive(clap::Args)]
pub struct Resume {
    #[command(flatten)]
    name: InvocationName,
    /// Also claim it, which fences its earlier owner out. Without this, nothing is written
    #[arg(long)]
    claim: bool,
    /// Claim it even if the holder of this epoch still seems to be running it
    #[arg(long, value_name = "EPOCH")]
    take_over: Option<u64>,
    #[command(flatten)]
    width: Width,
}

impl Resume {
    pub fn claims(&self) -> bool {
        self.claim || self.take_over.is_some()
    }

    pub fn run(self, shell: &mut Shell) -> Result {
        #[derive(Serialize)]
        struct Shown<'a> {
            #[serde(flatten)]
            invocation: Invocation<'a>,
            claimed: bool,
            agents: &'a BTreeMap<String, Json>,
            finished_agents: &'a BTreeSet<String>,
            completed_calls: &'a [CompletedCall],
            pending_calls: &'a [PendingCall],
            events: &'a [LoggedEvent],
        }
        let (session, id) = self.name.resolve(shell)?;
        let mut replay = match self.take_over {
            Some(epoch) => session.take_over(&id, Epoch(epoch))?.1,
            None if self.claim => session.resume(&id)?.1,
            None => session.replay(&id)?,
        };
        minify(&mut replay);
        if shell.json {
            let Replay { agents, finished_agents, completed_calls, pending_calls, events, .. } =
                &replay;
            let (invocation, claimed) = ((&replay.invocation).into(), self.claims());
            let shown = Shown {
                invocation,
                claimed,
                agents,
                finished_agents,
                completed_calls,
                pending_calls,
                events,
            };
            return Ok(shell.out.json(&shown)?);
        }

        describe(&mut shell.out, &replay, self.width.columns())?;
        let epoch = replay.invocation.epoch;
        let next = match replay.invocation.status {
            _ if self.claims() => format!(
                "Claimed. Go on with `append --invocation {} --epoch {epoch}`.",
                escape(&id)
            ),
            Status::Running => {
                format!("Its owner seems alive. `--take-over {epoch}` claims it anyway.")
            }
            status if status.is_resumable() => {
                "Nothing was written. `--claim` makes it yours.".to_owned()
            }
            _ => "It has ended, so there is nothing to resume.".to_owned(),
        };
        Ok(shell.out.line(format!("\n{next}"))?)
    }
}

/// Values are kept as they were written, which may be over several lines.
fn minify(replay: &mut Replay) {
    let pending = replay.pending_calls.iter_mut().map(|call| &mut call.arguments);
    let completed = replay.completed_calls.iter_mut();
    let completed = completed.flat_map(|call| [&mut call.arguments, &mut call.result]);
    for value in replay.agents.values_mut().chain(pending).chain(completed) {
        *value = value.minified();
    }
}

fn describe(out: &mut Output, replay: &Replay, width: Option<usize>) -> io::Result<()> {
    let info = &replay.invocation;
    out.line(format!(
        "{}  {}",
        style(escape(&info.id)).bold(),
        standing(info.status, &info.reason)
    ))?;
    let facts = format!(
        "in {}, epoch {}, updated {}",
        escape(&info.session),
        info.epoch,
        time(info.updated_at)
    );
    out.line(style(facts).dim())?;

    let lines = EventLines::new(replay.events.last().map_or(Seq(0), |event| event.seq), width);
    let item = |text: String| format!("  {}", lines.after("  ", &text));
    let mut section = |title: &str, items: Vec<String>| match items.is_empty() {
        true => Ok(()),
        false => out.line(format!("\n{}\n{}", style(title).bold(), items.join("\n"))),
    };
    section("Events", replay.events.iter().map(|event| lines.line("  ", event, "")).collect())?;

    let at_work =
        replay.agents.iter().filter(|(agent, _)| !replay.finished_agents.contains(*agent));
    let at_work = at_work.map(|(agent, state)| format!("{agent} saved {state}"));
    let finished = replay.finished_agents.iter().map(|agent| format!("{agent} finished"));
    section("Agents", finished.chain(at_work).map(item).collect())?;

    let completed = replay.completed_calls.iter();
    let completed =
        completed.map(|call| format!("{} {} ← {}", call.tool, call.arguments, call.result));
    section("Completed calls, not to be run again", completed.map(item).collect())?;

    // The ids are there to be copied, so they are never cut.
    let pending = replay.pending_calls.iter().flat_map(|call| {
        let fact = |name, value| format!("    {} {}", style(name).dim(), escape(value));
        let title = item(format!("{} {}", call.tool, call.arguments));
        [title, fact("call id        ", &call.id), fact("idempotency key", &call.idempotency_key)]
    });
    section("Calls without a result, which may or may not have run", pending.collect())
}

#[derive(clap::Args)]
pub struct Abandon {
    #[command(flatten)]
    name: InvocationName,
}

impl Abandon {
    pub fn run(self, shell: &mut Shell) -> Result {
        let (session, id) = self.name.resolve(shell)?;
        session.abandon(&id)?;
        let SessionKey { app, user, id: name } = session.key();
        let facts = serde_json::json!({
            "app": app, "user": user, "session": name, "id": id, "status": Status::Abandoned,
        });
        shell.say(&facts, format!("Abandoned {} in {}.", escape(&id), escape(session.key())))
    }
}
