//! longlog beside the alternatives, on the same events and at equal durability.
//!
//! `make bench` runs every part, and `make bench PARTS="age history"` some. A run that has all the
//! parts of the chart in `docs/` redraws it.

mod age;
mod appends;
mod contenders;
mod encryption;
mod growth;
mod history;
mod lane;
mod large;
mod meaning;
mod prompts;
mod recall;
mod report;
mod scale;
mod timing;
mod workload;

use std::path::{Path, PathBuf};

use longlog::{Options, Store};
use report::Report;
use rustix::fs::{Advice, fadvise};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Part = fn(&mut Report) -> Result;

const PARTS: &[(&str, Part)] = &[
    ("one-writer", appends::one_writer),
    ("many-writers", appends::many_writers),
    ("housekeeping", appends::housekeeping),
    ("history", history::measure),
    ("large", large::measure),
    ("encryption", encryption::measure),
    ("age", age::measure),
    ("growth", growth::measure),
    ("prompts", prompts::measure),
    ("search", recall::search),
    ("indexing", recall::indexing),
    ("many-sessions", recall::many_sessions),
    ("meaning", meaning::search),
    ("embedding", meaning::embedding),
    ("sessions", scale::sessions),
    ("reopen", scale::reopen),
];
const CHARTED: [&str; 3] = ["one-writer", "many-writers", "history"];

fn main() -> Result {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [flag, job, directory] = &arguments[..]
        && flag == "--child"
    {
        return scale::child(job, Path::new(directory));
    }
    let names: Vec<_> = PARTS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = arguments.iter().find(|argument| !names.contains(&argument.as_str())) {
        return Err(
            format!("there is no part {unknown:?}; choose from {}", names.join(", ")).into()
        );
    }

    let is_wanted = |name: &str| arguments.is_empty() || arguments.iter().any(|it| it == name);
    let mut report = Report::default();
    for (name, part) in PARTS {
        if is_wanted(name) {
            eprintln!("measuring {name}");
            part(&mut report)?;
        }
    }
    println!("{report}");
    if CHARTED.into_iter().all(is_wanted) {
        report.draw(&Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/performance.svg"))?;
    }
    Ok(())
}

/// The defaults, without the search index, which no contender keeps. `recall` measures its cost.
fn unindexed() -> Options {
    let mut options = Options::default();
    options.recall = false;
    options
}

fn open_store(directory: &Path) -> longlog::Result<Store> {
    Store::open_with(directory, unindexed())
}

/// Under `target/`, because the system's temporary directory may be in memory, where a sync is free.
fn scratch() -> Result<tempfile::TempDir> {
    Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
}

fn files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(directory)? {
        let path = entry?.path();
        found.extend(if path.is_dir() { files(&path)? } else { vec![path] });
    }
    Ok(found)
}

/// Drops a closed store's files from the page cache.
fn evict(directory: &Path) -> Result {
    for file in files(directory)? {
        fadvise(std::fs::File::open(file)?, 0, None, Advice::DontNeed)?;
    }
    Ok(())
}
