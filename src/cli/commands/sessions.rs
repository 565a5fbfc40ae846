//! `sessions` and `edit`.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use indicatif::HumanCount;
use longlog::{Cursor, SessionInfo, SessionKey, SessionQuery};
use serde::Serialize;

use super::Shell;
use super::arguments::{SessionName, duration, label};
use crate::cli::Result;
use crate::cli::view::table::Table;
use crate::cli::view::{json, text};

const HEADINGS: [&str; 7] = ["APP", "USER", "SESSION", ">EVENTS", ">SIZE", "UPDATED", ""];

#[derive(clap::Args)]
pub struct List {
    /// Only this application's
    app: Option<String>,
    /// Only this user's
    user: Option<String>,
    /// Only those with this label; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// At most N sessions. The cursor for the rest is on standard error, and in JSON is the last one's "next"
    #[arg(long, short = 'n', value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    limit: Option<usize>,
    /// Go on from a cursor
    #[arg(long, value_name = "CURSOR", allow_hyphen_values = true)]
    after: Option<Cursor>,
}

impl List {
    pub fn run(self, shell: &mut Shell) -> Result {
        let store = shell.open()?;
        let mut query = SessionQuery::default();
        (query.app, query.user, query.after) = (self.app, self.user, self.after);
        query.labels = self.label.into_iter().collect();

        let mut table = Table::new(&HEADINGS);
        let mut wanted = self.limit.unwrap_or(usize::MAX);
        loop {
            query.page_size = wanted;
            let page = store.session_page(&query)?;
            query.after = page.next;
            for info in &page.sessions {
                wanted -= 1;
                show(shell, &mut table, info, query.after.as_ref().filter(|_| wanted == 0))?;
            }
            if wanted == 0 || query.after.is_none() {
                break;
            }
        }
        if !table.finish(&mut shell.out)? && !shell.json {
            shell.out.note("no sessions")?;
        }
        if let Some(cursor) = query.after {
            shell.out.note(format!("there may be more: --after {cursor}"))?;
        }
        Ok(())
    }
}

fn show(shell: &mut Shell, table: &mut Table, info: &SessionInfo, next: Option<&Cursor>) -> Result {
    #[derive(Serialize)]
    struct Listed<T> {
        #[serde(flatten)]
        session: T,
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<String>,
    }
    if shell.json {
        let next = next.map(Cursor::to_string);
        return Ok(shell.out.json(&Listed { session: json::session(info), next })?);
    }
    let mut notes = Vec::from_iter(info.title.clone());
    notes.extend(info.labels.iter().map(|(name, value)| format!("{name}={value}")));
    notes.extend(info.ttl.map(|ttl| format!("(ttl {})", text::duration(ttl))));
    if info.unfinished_invocations > 0 {
        notes.push(format!("({} unfinished)", info.unfinished_invocations));
    }
    let SessionKey { app, user, id } = &info.key;
    let mut cells = [app, user, id].map(text::escape).to_vec();
    cells.extend([HumanCount(info.last_seq.0).to_string(), text::size(info.payload_bytes)]);
    cells.extend([text::time(info.updated_at), text::escape(notes.join("  "))]);
    Ok(table.row(&mut shell.out, cells)?)
}

#[derive(clap::Args)]
pub struct Edit {
    #[command(flatten)]
    name: SessionName,
    #[command(flatten)]
    changes: Changes,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Changes {
    /// Set the title
    #[arg(long)]
    title: Option<String>,
    /// Remove the title
    #[arg(long, conflicts_with = "title")]
    no_title: bool,
    /// Set a label; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// Remove a label; may be repeated
    #[arg(long, value_name = "NAME")]
    unlabel: Vec<String>,
    /// Let `expire` delete the session this long after its last write, such as 12h or 30d
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    ttl: Option<Duration>,
    /// Remove its time to live
    #[arg(long, conflicts_with = "ttl")]
    no_ttl: bool,
    /// Keep summarized events on disk from now on, with all that are still there
    #[arg(long)]
    keep_history: bool,
}

impl Edit {
    pub fn run(self, shell: &mut Shell) -> Result {
        let Changes { title, no_title, label, unlabel, ttl, no_ttl, keep_history } = self.changes;
        let mut edit = longlog::Edit { keep_history, ..longlog::Edit::default() };
        edit.title = (no_title || title.is_some()).then_some(title);
        edit.ttl = (no_ttl || ttl.is_some()).then_some(ttl);
        edit.labels.extend(unlabel.into_iter().map(|name| (name, None)));
        edit.labels.extend(label.into_iter().map(|(name, value)| (name, Some(value))));

        let info = shell.session(&self.name)?.edit(&edit)?;
        let mut table = Table::new(&HEADINGS);
        show(shell, &mut table, &info, None)?;
        table.finish(&mut shell.out)?;
        Ok(())
    }
}
