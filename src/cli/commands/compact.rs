//! `compact`.

use std::sync::Arc;
use std::time::Duration;

use longlog::{
    Compacted, CompactionPolicy, Error, ExtractiveSummarizer, Plan, Session, SessionQuery,
    Summarizer, SummarizerError,
};
use serde_json::json;

use super::arguments::duration;
use super::{Shell, summarizer};
use crate::cli::view::json::about;
use crate::cli::view::text::{count, escape, span};
use crate::cli::{Result, terminal};

#[derive(clap::Args)]
pub struct Compact {
    /// The application
    #[arg(required_unless_present = "all")]
    app: Option<String>,
    /// The user
    #[arg(required_unless_present = "all")]
    user: Option<String>,
    /// The session's id
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    session: Option<String>,
    /// Every session of the store, or of APP, or of APP and USER
    #[arg(long)]
    all: bool,
    /// Compact now, however few invocations or tokens are new
    #[arg(long)]
    force: bool,
    /// Only show the next window that would be summarized
    #[arg(long)]
    dry_run: bool,
    /// Also stop keeping history, and remove the summarized events that nothing needs
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    summarizer: summarizer::Choice,
    /// How long that command or model may take for one answer
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "5m")]
    timeout: Duration,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
struct Settings {
    /// New invocations that make a compaction due [default: COMPACTION_INTERVAL, or the session's]
    #[arg(long, value_name = "N")]
    interval: Option<usize>,
    /// Events of the previous window that a summary keeps [default: COMPACTION_OVERLAP, or the session's]
    #[arg(long, value_name = "N")]
    overlap: Option<usize>,
    /// Newest events that stay raw while they fit [default: COMPACTION_RETENTION, or the session's]
    #[arg(long, value_name = "N")]
    retention: Option<usize>,
    /// Context tokens that also make it due; 0 is off [default: COMPACTION_TOKEN_THRESHOLD, or the session's]
    #[arg(long, value_name = "N")]
    token_threshold: Option<u64>,
    /// Live summaries before one absorbs the rest [default: COMPACTION_MAX_SUMMARIES, or the session's]
    #[arg(long, value_name = "N")]
    max_summaries: Option<usize>,
    /// The most tokens in a window or a call to a model; 0 is off [default: COMPACTION_WINDOW_TOKENS, or the session's]
    #[arg(long, value_name = "N")]
    window_tokens: Option<u64>,
}

impl Settings {
    fn apply(&self, policy: &mut CompactionPolicy) {
        policy.compaction_interval = self.interval.unwrap_or(policy.compaction_interval);
        policy.overlap_size = self.overlap.unwrap_or(policy.overlap_size);
        policy.event_retention_size = self.retention.unwrap_or(policy.event_retention_size);
        policy.max_summaries = self.max_summaries.unwrap_or(policy.max_summaries);
        policy.window_tokens = self.window_tokens.or(policy.window_tokens).filter(|n| *n > 0);
        policy.token_threshold = self.token_threshold.or(policy.token_threshold).filter(|n| *n > 0);
    }
}

impl Compact {
    pub fn run(self, shell: &mut Shell) -> Result {
        let summarizer =
            self.summarizer.make(self.timeout)?.unwrap_or_else(|| Arc::new(ExtractiveSummarizer));
        if let (Some(app), Some(user), Some(id)) = (&self.app, &self.user, &self.session) {
            let session = shell.session((app, user, id))?;
            return self.one(shell, &session, &*summarizer).map(drop);
        }

        let store = shell.open()?;
        let mut query = SessionQuery::default();
        (query.app, query.user) = (self.app.clone(), self.user.clone());
        let (mut seen, mut due, mut failed) = (0_u64, 0_u64, 0_u64);
        for info in store.sessions(query) {
            let info = info?;
            seen += 1;
            match self.one(shell, &store.attach(&info.key, info.incarnation), &*summarizer) {
                Ok(was_due) => due += u64::from(was_due),
                Err(error) => match error.downcast_ref() {
                    Some(Error::SessionNotFound { .. } | Error::SessionReplaced { .. }) => {}
                    // One session that its summarizer cannot take must not hold up the others.
                    Some(Error::Summarizer { .. }) => {
                        terminal::report_error(format!("{}: {error}", info.key));
                        failed += 1;
                    }
                    _ => return Err(error),
                },
            }
            shell.out.flush()?;
        }
        if failed > 0 {
            return Err(format!("{} could not be compacted", count(failed, "session")).into());
        }
        if !shell.json {
            shell
                .out
                .line(format!("{due} of {} had something to compact.", count(seen, "session")))?;
        }
        Ok(())
    }

    /// Returns whether there was anything to do.
    fn one(
        &self,
        shell: &mut Shell,
        session: &Session,
        summarizer: &dyn Summarizer,
    ) -> Result<bool> {
        let mut policy = session.options()?.compaction;
        self.settings.apply(&mut policy);
        if self.force {
            policy = forced(&policy);
        }
        let (facts, deeds) = if self.dry_run {
            self.preview(session, &policy)?
        } else {
            self.compact(session, &policy, summarizer)?
        };
        let name = escape(session.key());
        if !deeds.is_empty() {
            shell.say(&about(session.key(), facts), format!("{name}: {}.", deeds.join("; ")))?;
        } else if !self.all {
            let why = why_not_due(session, &policy)?;
            shell.say(&about(session.key(), facts), format!("{name}: nothing is due. {why}."))?;
        }
        Ok(!deeds.is_empty())
    }

    fn compact(
        &self,
        session: &Session,
        policy: &CompactionPolicy,
        summarizer: &dyn Summarizer,
    ) -> Result<Done> {
        let (name, spinner) = (escape(session.key()), terminal::spinner(""));
        let tell = |plan: &Plan| {
            spinner.set_message(format!("{name}: summarizing up to event {}", plan.last_seq))
        };
        let windows = session.compact_with(policy, &Watched(summarizer, &tell))?;
        let mut pruned: u64 = windows.iter().map(|window| window.pruned_events).sum();
        let stops_history = self.prune && session.info()?.keep_history;
        if self.prune {
            spinner.set_message(format!("{name}: pruning"));
            pruned += session.prune()?;
        }

        let mut deeds: Vec<_> = covered(&windows).into_iter().collect();
        if stops_history {
            deeds.push("stopped keeping history".to_owned());
        }
        if pruned > 0 {
            deeds.push(format!("removed {}", count(pruned, "event")));
        } else if !windows.is_empty() && session.info()?.keep_history {
            deeds.push("removed nothing, as it keeps its history (--prune ends that)".to_owned());
        }
        let facts = json!({"summaries": windows, "pruned_events": pruned, "stopped_history": stops_history});
        Ok((facts, deeds))
    }

    /// Each window depends on the summary before it, so only the first can be known.
    fn preview(&self, session: &Session, policy: &CompactionPolicy) -> Result<Done> {
        let plan = session.plan_compaction(policy)?;
        let mut deeds = Vec::new();
        if let Some(plan) = &plan {
            let more = if plan.has_more() { ", and more after that" } else { "" };
            deeds.push(format!("would summarize {}{more}", span(plan.first_seq, plan.last_seq)));
        }
        let info = session.info()?;
        if self.prune && info.keep_history {
            let covered = count(info.covered_seq.0, "event");
            deeds.push(format!(
                "would stop keeping history, of which {covered} are summarized so far"
            ));
        }
        let window = plan.map(|plan| {
            json!({
                "first_seq": plan.first_seq,
                "last_seq": plan.last_seq,
                "absorbed_summaries": plan.absorbs.len(),
                "has_more": plan.has_more(),
            })
        });
        Ok((json!({"dry_run": true, "next": window}), deeds))
    }
}

/// A summarizer, and what to do before each of its calls.
struct Watched<'a>(&'a dyn Summarizer, &'a dyn Fn(&Plan));

impl Summarizer for Watched<'_> {
    fn summarize(&self, plan: &Plan) -> std::result::Result<String, SummarizerError> {
        self.1(plan);
        self.0.summarize(plan)
    }

    fn is_model(&self) -> bool {
        self.0.is_model()
    }
}

/// What was done to a session: for programs, and as clauses for people.
type Done = (serde_json::Value, Vec<String>);

/// The same policy, but due as soon as there is anything to summarize.
fn forced(policy: &CompactionPolicy) -> CompactionPolicy {
    let mut policy = policy.clone();
    (policy.compaction_interval, policy.token_threshold) = (1, Some(1));
    policy
}

fn why_not_due(session: &Session, policy: &CompactionPolicy) -> Result<String> {
    if session.plan_compaction(&forced(policy))?.is_none() {
        let tail = count(policy.event_retention_size, "event");
        return Ok(format!("There is nothing to summarize before the newest {tail} (--retention)"));
    }
    let invocations = count(policy.compaction_interval, "new invocation");
    let tokens = policy.token_threshold.map(|tokens| format!(" or {}", count(tokens, "token")));
    Ok(format!(
        "A compaction waits for {invocations}{}, and events without an invocation_id count as \
         no invocation; --force compacts now",
        tokens.unwrap_or_default(),
    ))
}

fn covered(windows: &[Compacted]) -> Option<String> {
    let first = windows.iter().map(|window| window.first_seq).min()?;
    let events = span(first, windows.last()?.last_seq);
    Some(match windows.len() {
        1 => format!("summarized {events}"),
        many => format!("summarized {events} in {}", count(many, "window")),
    })
}
