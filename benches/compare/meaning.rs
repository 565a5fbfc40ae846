//! Search by meaning beside SQLite's FTS5, and what embedding costs an append.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use longlog::{Embedder, Options, Store};

use crate::recall::{SIZES, batches, fill_both, race};
use crate::report::{Report, Target};
use crate::timing::{medians, settle};
use crate::workload::Pool;
use crate::{Result, scratch, unindexed};

const KEY: (&str, &str, &str) = ("bench", "user", "session");
const DIMENSIONS: usize = 384;

fn with(embedder: Option<Embedder>, mut options: Options) -> Options {
    options.embedder = embedder;
    options
}

/// The real model would take a day for these events. Random vectors under its name stand in for
/// theirs, and it embeds the queries.
pub fn search(report: &mut Report) -> Result {
    let (ours, theirs, chunks) = (scratch()?, scratch()?, Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&chunks);
    let random = Embedder::function(Embedder::local().model(), move |texts| {
        counted.fetch_add(texts.len(), Relaxed);
        let vector = |_| (0..DIMENSIONS).map(|_| fastrand::f32() - 0.5).collect();
        Ok(texts.iter().map(vector).collect())
    });
    let store = Store::open_with(ours.path(), unindexed())?;
    let session = store.session_or_create(KEY)?;
    let [filling, asking] = [random, Embedder::local()]
        .map(|it| store.with_options(with(Some(it), unindexed()))?.session(KEY));
    let (filling, asking) = (filling?, asking?);

    let append = |events| Ok(session.append(events).map(drop)?);
    let (sqlite, _) = fill_both(theirs.path(), append)?;
    filling.reindex()?;
    let records = store.stats(0)?.records;
    let vectors = records.iter().find(|it| it.kind == "vectors").ok_or("there are no vectors")?;
    let chunks = chunks.load(Relaxed);
    let (name, detail) = ("Bytes of vectors for a chunk", format!("{chunks} chunks"));
    report.measure(name, vectors.bytes as f64 / chunks as f64, Target::AtMost(260.0), detail);

    let [young, fts5] = race(&sqlite, |search| asking.search(search))?;
    let name = "Median query by meaning in 100,000 events, against FTS5";
    let detail = format!("{young:.1} ms against {fts5:.1} ms");
    report.measure(name, young / fts5, Target::AtMost(1.5), detail);

    batches(SIZES[0]..SIZES[1]).try_for_each(append)?;
    filling.reindex()?;
    let [old, _] = race(&sqlite, |search| asking.search(search))?;
    let name = "The same in 1,000,000 events, against 100,000";
    report.measure(name, old / young, Target::AtMost(10.0), format!("{old:.0} ms"));
    Ok(())
}

/// Each round opens its store, so that no backlog of the one is embedded in the other's time.
pub fn embedding(report: &mut Report) -> Result {
    let pool = Pool::new();
    let mut events = pool.events(1);
    let [without, with] = medians(&[None, Some(Embedder::local())], 10, |embedder, timings| {
        let directory = scratch()?;
        let store = Store::open_with(directory.path(), with(embedder.clone(), Options::default()))?;
        let session = store.session_or_create(KEY)?;
        // The model is at work by the time that the appends are timed.
        session.append(Vec::from_iter(events.by_ref().take(400)))?;
        std::thread::sleep(Duration::from_millis(500));
        for event in events.by_ref().take(2000) {
            timings.time(|| Ok(session.append(event).map(drop)?))?;
        }
        store.close()?;
        settle()
    })?;
    let (name, detail) = (
        "Append with an embedder, against without",
        format!("{with:.3} ms against {without:.3} ms"),
    );
    report.measure(name, with / without, Target::AtMost(1.15), detail);
    Ok(())
}
