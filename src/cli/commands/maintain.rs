//! Commands that look after a whole store.

use indicatif::HumanCount;
use longlog::Store;
use serde_json::json;

use super::Shell;
use crate::cli::view::json::session;
use crate::cli::view::table::Table;
use crate::cli::view::text::{count, escape, size};
use crate::cli::{Result, terminal};

#[derive(clap::Args)]
pub struct Stats {
    /// How many of the largest sessions to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    largest: usize,
}

impl Stats {
    pub fn run(self, shell: &mut Shell) -> Result {
        let store = shell.open()?;
        let stats = terminal::while_busy("Counting", || store.stats(self.largest))?;
        let out = &mut shell.out;
        if shell.json {
            return Ok(out.json(&json!({
                "sessions": stats.sessions,
                "payload_bytes": stats.payload_bytes,
                "disk_bytes": stats.disk_bytes,
                "embedded_events": stats.embedded_events,
                "unembedded_events": stats.unembedded_events,
                "records": stats.records,
                "largest": stats.largest.iter().map(session).collect::<Vec<_>>(),
            }))?);
        }
        let on_disk = stats.disk_bytes.map(|bytes| format!(", {} on disk", size(bytes)));
        let (sessions, payloads) = (count(stats.sessions, "session"), size(stats.payload_bytes));
        out.line(format!("{sessions}, {payloads} of payloads{}", on_disk.unwrap_or_default()))?;
        if stats.embedded_events > 0 || shell.options.embedder.is_some() {
            let (done, waiting) = (count(stats.embedded_events, "event"), stats.unembedded_events);
            out.line(format!("{done} embedded, {} to go", HumanCount(waiting)))?;
        }

        let total: u64 = stats.records.iter().map(|kind| kind.bytes).sum();
        let kinds = stats.records.iter().map(|kind| {
            let share = format!("{:.1}%", kind.bytes as f64 * 100.0 / total as f64);
            [escape(&kind.kind), HumanCount(kind.count).to_string(), size(kind.bytes), share]
        });
        let largest = stats.largest.iter().map(|info| {
            let stored = HumanCount(info.last_seq.0 - info.pruned_events).to_string();
            [
                escape(&info.key),
                stored,
                HumanCount(info.pruned_events).to_string(),
                size(info.payload_bytes),
            ]
        });
        let tables: [(_, Vec<_>); 2] = [
            (["RECORDS", ">COUNT", ">UNCOMPRESSED", ">SHARE"], kinds.collect()),
            (["LARGEST SESSIONS", ">EVENTS", ">PRUNED", ">PAYLOADS"], largest.collect()),
        ];
        for (headings, rows) in tables.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            out.line("")?;
            let mut table = Table::new(&headings);
            rows.into_iter().try_for_each(|row| table.row(out, row))?;
            table.finish(out)?;
        }
        Ok(())
    }
}

pub fn vacuum(shell: &mut Shell) -> Result {
    let store = shell.open()?;
    terminal::while_busy("Vacuuming", || store.vacuum())?;
    shell.say(&json!({"vacuumed": true}), "Vacuumed.")
}

pub fn repair(shell: &mut Shell) -> Result {
    if !shell.is_directory() {
        return Err("only a directory can be repaired; run this where the store's files are".into());
    }
    let repair = terminal::while_busy("Repairing", || Store::repair(&shell.location))?;
    let aside = repair.damaged_files.as_ref().map(|path| path.to_string_lossy());
    let kept = count(repair.commits_kept, "commit");
    let lost = repair.commits_lost.map_or("an unknown number".to_owned(), |lost| lost.to_string());
    let said = match &aside {
        None => format!("Nothing needed repair: the store has all of its {kept}."),
        Some(aside) => format!(
            "Kept {kept} from before the damage, and lost {lost} after it.\n\
             The files as they were are in {}. No erasure reaches them, so delete them when you are done.",
            escape(aside),
        ),
    };
    let facts = json!({
        "commits_kept": repair.commits_kept,
        "commits_lost": repair.commits_lost,
        "damaged_files": aside,
    });
    shell.say(&facts, said)
}
