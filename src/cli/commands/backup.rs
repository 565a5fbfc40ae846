//! `verify`, `backup`, `restore`, `copy` and `change-key`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use indicatif::HumanCount;
use longlog::{EncryptionKey, Progress, Salvage, Store, Verification};
use serde_json::json;

use super::Shell;
use crate::cli::view::json::problems;
use crate::cli::view::text::{count, escape, size};
use crate::cli::{Result, terminal};

pub fn verify(shell: &mut Shell) -> Result {
    let verification = shell.open()?.verify(show_progress())?;
    report(shell, "Verified", &verification)
}

#[derive(clap::Args)]
pub struct Backup {
    /// The file to write, which must not exist, or - for standard output
    file: PathBuf,
}

impl Backup {
    pub fn run(self, shell: &mut Shell) -> Result {
        if self.file.as_os_str() == "-" {
            if io::stdout().is_terminal() {
                return Err("a backup is not text; pipe it to a program, or name a file".into());
            }
            return Ok(shell.open()?.backup_to(io::stdout(), show_progress()).map(drop)?);
        }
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
    /// A file that `backup` wrote, or - for standard input
    file: PathBuf,
}

impl Restore {
    pub fn run(self, shell: &mut Shell) -> Result {
        let Shell { location, options, .. } = &shell;
        let restored = match self.file.as_os_str() == "-" {
            true => Store::restore_from(io::stdin(), location, options, show_progress()),
            false => Store::restore(self.file, location, options, show_progress()),
        }?;
        report(shell, "Restored and verified", &restored)
    }
}

#[derive(clap::Args)]
pub struct Copy {
    /// A directory or postgres://… that holds no store yet
    destination: OsString,
    /// Copy around damage: rescue the sessions that can be read, and name the others
    #[arg(long, group = "way")]
    salvage: bool,
    /// Encrypt the copy anew, with the key in this file
    #[arg(long, group = "way", value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Make a plain copy of an encrypted store
    #[arg(long, group = "way")]
    decrypt: bool,
}

impl Copy {
    pub fn run(self, shell: &mut Shell) -> Result {
        if self.salvage {
            return salvage(shell, self.destination);
        }
        let (key, store) = (self.key_file.map(EncryptionKey::read).transpose()?, shell.open()?);
        let copied = match key.is_some() || self.decrypt {
            true => store.copy_with_key(self.destination, key, show_progress()),
            false => store.copy_to(self.destination, show_progress()),
        }?;
        report(shell, "Copied and verified", &copied)
    }
}

#[derive(clap::Args)]
pub struct ChangeKey {
    /// A file with the new key, as `openssl rand -hex 32` prints one
    file: PathBuf,
}

impl ChangeKey {
    pub fn run(self, shell: &mut Shell) -> Result {
        Store::change_key(&shell.location, &shell.options, &EncryptionKey::read(self.file)?)?;
        shell.say(
            &json!({"changed": true}),
            "The store has the new key. Earlier backups keep theirs.",
        )
    }
}

fn salvage(shell: &mut Shell, destination: OsString) -> Result {
    let Salvage { rescued, losses, .. } = shell.open()?.salvage_to(destination, show_progress())?;
    let Verification { sessions, events, records, .. } = rescued;
    let facts = json!({"sessions": sessions, "events": events, "records": records, "losses": problems(&losses)});
    let mut lines = Vec::from_iter(losses.iter().map(escape));
    lines.push(format!("Rescued and verified {}.", contents(sessions, events)));
    shell.say(&facts, lines.join("\n"))?;
    shell.out.flush()?;
    match losses.is_empty() {
        true => Ok(()),
        false => Err("the new store is sound, but lacks what is listed".into()),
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
    let facts = json!({
        "sound": found.is_sound(),
        "sessions": found.sessions,
        "events": found.events,
        "records": found.records,
        "problems": problems(&found.problems),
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
