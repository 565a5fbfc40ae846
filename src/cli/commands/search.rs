//! `search`, `reindex` and `mcp`.

use console::style;
use longlog::{Error, Hit, Seq, SessionKey, SessionQuery};
use serde_json::json;

use super::Shell;
use super::arguments::{Only, Width};
use crate::cli::view::event::EventLines;
use crate::cli::view::json::about;
use crate::cli::view::text::{escape, span, timestamp};
use crate::cli::{Result, terminal};

#[derive(clap::Args)]
struct Sessions {
    /// The application. Without one, all that your token is for
    app: Option<String>,
    /// The user. Without one, all of the app's
    user: Option<String>,
    /// The session's id. Without one, all of the user's
    session: Option<String>,
}

#[derive(clap::Args)]
pub struct Search {
    #[command(flatten)]
    sessions: Sessions,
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
    /// Find nothing by its meaning alone
    #[arg(long)]
    words_only: bool,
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
        search.words_only = self.words_only;
        let (store, Sessions { app, user, session }) = (shell.open()?, &self.sessions);
        let hits = terminal::while_busy("Searching", || match (app, user, session) {
            (Some(app), Some(user), Some(id)) => {
                store.attach((app, user, id), None).search(&search)
            }
            (Some(app), Some(user), None) => store.search(app, user, &search),
            _ => store.search_all(app.as_deref(), &search),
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
        hits.iter().try_for_each(|hit| {
            let name = if user.is_some() { escape(&hit.session) } else { escape(hit.key()) };
            draw(shell, &lines, &name, hit)
        })
    }
}

fn draw(shell: &mut Shell, lines: &EventLines, name: &str, hit: &Hit) -> Result {
    let what = match hit.summary_from {
        Some(first) => format!("summary of {}", span(first, hit.seq)),
        None => span(hit.seq, hit.seq),
    };
    let time = timestamp(hit.event.timestamp.unwrap_or_default());
    let how = if hit.by_meaning { ", by meaning" } else { "" };
    let facts = style(format!("{what}, {time}, score {:.1}{how}", hit.score)).dim();
    shell.out.line(format!("{}  {facts}", style(name).bold()))?;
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
    sessions: Sessions,
}

impl Reindex {
    pub fn run(self, shell: &mut Shell) -> Result {
        let (store, Sessions { app, user, session }) = (shell.open()?, self.sessions);
        let mut query = SessionQuery::default();
        (query.app, query.user) = (app.clone(), user.clone());
        let keys: Vec<SessionKey> = match (app, user, session) {
            (Some(app), Some(user), Some(id)) => vec![(app, user, id).into()],
            _ => store.sessions(query).map(|info| Ok(info?.key)).collect::<Result<_>>()?,
        };
        let is_one_of_many = keys.len() > 1;
        for key in keys {
            match terminal::while_busy("Indexing", || store.attach(key.clone(), None).reindex()) {
                Err(Error::SessionNotFound { .. }) if is_one_of_many => continue,
                indexed => indexed?,
            }
            let done = format!("Indexed {} anew.", escape(&key));
            shell.say(&about(&key, json!({"reindexed": true})), done)?;
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Mcp {
    /// The application
    app: String,
    /// The user
    user: String,
    /// The session's id. Without one, all of the user's
    session: Option<String>,
}

impl Mcp {
    pub fn run(self, shell: &mut Shell) -> Result {
        Ok(longlog::mcp::serve(&shell.open()?, &self.app, &self.user, self.session.as_deref())?)
    }
}
