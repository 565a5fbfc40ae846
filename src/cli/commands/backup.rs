//! `verify`, `backup`, `restore` and `copy`.

use std::ffi::OsString;
use std::path::PathBuf;

use indicatif::HumanCount;
use longlog::{Progress, Store, Verification};
use serde_json::json;

use super::Shell;
use crate::view::json::Key;
use crate::view::text::{count, escape, size};
use crate::{Result, terminal};

pub fn verify(shell: &mut Shell) -> Result {
    let verification = shell.open()?.verify(show_progress())?;
    report(shell, "Verified", &verification)
}

#[derive(clap::Args)]
pub struct Backup {
    /// The file to write, which must not exist
    file: PathBuf,
}

impl Backup {
    pub fn run(self, shell: &mut Shell) -> Result {
        let longlog::Backup { sessions, events, records, bytes, .. } =
            shell.open()?.backup(&self.file, show_progress())?;
        let facts =
            json!({"sessions": sessions, "events": events, "records": records, "bytes": bytes});
        let (contents, file) = (contents(sessions, events), escape(self.file.display()));
        shell.say(&facts, format!("Backed up {contents} to {file} ({}).", size(bytes)))
    }
}

#[derive(clap::Args)]
pub struct Restore {
    /// A file that `backup` wrote
    file: PathBuf,
}

impl Restore {
    pub fn run(self, shell: &mut Shell) -> Result {
        let restored = Store::restore(self.file, &shell.location, &shell.options, show_progress())?;
        report(shell, "Restored and verified", &restored)
    }
}

#[derive(clap::Args)]
pub struct Copy {
    /// A directory or postgres://… that holds no store yet
    destination: OsString,
}

impl Copy {
    pub fn run(self, shell: &mut Shell) -> Result {
        let copied = shell.open()?.copy_to(self.destination, show_progress())?;
        report(shell, "Copied and verified", &copied)
    }
}

/// Each activity gets a bar of its own, or a running count if its total is not known.
fn show_progress() -> impl FnMut(Progress) {
    let mut shown = None;
    move |Progress { activity, done, total, .. }| {
        shown.take_if(|(earlier, _)| *earlier != activity);
        let (_, bar) = shown.get_or_insert_with(|| {
            let bar = terminal::spinner(activity.to_string());
            total.into_iter().for_each(|total| terminal::measure(&bar, total));
            (activity, bar)
        });
        match total {
            Some(_) => bar.set_position(done),
            None => bar.set_message(format!("{activity}: {}", HumanCount(done))),
        }
    }
}

fn contents(sessions: u64, events: u64) -> String {
    format!("{} with {}", count(sessions, "session"), count(events, "event"))
}

fn report(shell: &mut Shell, deed: &str, found: &Verification) -> Result {
    let problems = found.problems.iter().map(|problem| {
        json!({"session": problem.session.as_ref().map(Key::from), "detail": problem.detail})
    });
    let facts = json!({
        "sound": found.is_sound(),
        "sessions": found.sessions,
        "events": found.events,
        "records": found.records,
        "problems": problems.collect::<Vec<_>>(),
        "unlisted_problems": found.unlisted_problems,
    });
    if found.is_sound() {
        let contents = contents(found.sessions, found.events);
        return shell.say(&facts, format!("{deed} {contents}: nothing is wrong."));
    }
    // The verdict stands even if nobody reads the list to its end.
    let listed = found.problems.iter().map(escape).collect::<Vec<_>>().join("\n");
    let _ = shell.say(&facts, listed).and_then(|()| Ok(shell.out.flush()?));
    let all = found.problems.len() as u64 + found.unlisted_problems;
    Err(format!("the store is damaged: {} found", count(all, "problem")).into())
}
