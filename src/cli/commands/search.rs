//! `search` and `reindex`.

use console::style;
use longlog::{Hit, Seq};
use serde_json::json;

use super::Shell;
use super::arguments::{Only, SessionName, Width};
use crate::cli::view::event::EventLines;
use crate::cli::view::json::about;
use crate::cli::view::text::{escape, span, timestamp};
use crate::cli::{Result, terminal};

#[derive(clap::Args)]
pub struct Search {
    /// The application
    app: String,
    /// The user
    user: String,
    /// The session's id. Without one, all of the user's sessions in the app are searched
    session: Option<String>,
    /// A question, some words, an identifier, or a phrase in double quotes
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    query: String,
    /// At most N hits
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,
    /// Also show N events before and after each hit
    #[arg(long, value_name = "N", default_value_t = 0)]
    around: usize,
    /// Only from this position on
    #[arg(long, value_name = "SEQ")]
    from: Option<u64>,
    /// Only up to this position
    #[arg(long, value_name = "SEQ")]
    to: Option<u64>,
    #[command(flatten)]
    only: Only,
    #[command(flatten)]
    width: Width,
}

impl Search {
    pub fn run(self, shell: &mut Shell) -> Result {
        let mut search = longlog::Search::new(self.query).limit(self.limit).around(self.around);
        (search.from, search.to, search.only) =
            (self.from.map(Seq), self.to.map(Seq), self.only.into());
        let store = shell.open()?;
        let hits = terminal::while_busy("Searching", || match &self.session {
            Some(id) => store.attach((&self.app, &self.user, id), None).search(&search),
            None => store.search(&self.app, &self.user, &search),
        })?;
        if shell.json {
            return Ok(hits.iter().try_for_each(|hit| shell.out.json(hit))?);
        }
        if hits.is_empty() {
            shell.out.note("nothing was found")?;
        }
        let seqs = hits.iter().flat_map(|hit| hit.around.iter().chain([&hit.event]));
        let last = seqs.map(|event| event.seq).max().unwrap_or_default();
        let lines = EventLines::new(last, self.width.columns());
        hits.iter().try_for_each(|hit| draw(shell, &lines, hit))
    }
}

fn draw(shell: &mut Shell, lines: &EventLines, hit: &Hit) -> Result {
    let what = match hit.summary_from {
        Some(first) => format!("summary of {}", span(first, hit.seq)),
        None => span(hit.seq, hit.seq),
    };
    let time = timestamp(hit.event.timestamp.unwrap_or_default());
    let facts = style(format!("{what}, {time}, score {:.1}", hit.score)).dim();
    shell.out.line(format!("{}  {facts}", style(escape(&hit.session)).bold()))?;
    let (before, after) = hit.around.split_at(hit.around.partition_point(|it| it.seq < hit.seq));
    before.iter().try_for_each(|event| shell.out.line(lines.line("  ", event, "")))?;
    // The snippet is never cut, since what was found may lie at its end.
    shell.out.line(format!("{}{}", lines.start("> ", &hit.event, ""), escape(&hit.snippet)))?;
    after.iter().try_for_each(|event| shell.out.line(lines.line("  ", event, "")))?;
    Ok(shell.out.line("")?)
}

#[derive(clap::Args)]
pub struct Reindex {
    #[command(flatten)]
    name: SessionName,
}

impl Reindex {
    pub fn run(self, shell: &mut Shell) -> Result {
        let session = shell.session(&self.name)?;
        terminal::while_busy("Indexing", || session.reindex())?;
        let done = format!("Indexed {} anew.", escape(session.key()));
        shell.say(&about(session.key(), json!({"reindexed": true})), done)
    }
}
