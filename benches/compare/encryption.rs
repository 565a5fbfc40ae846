//! An encrypted store beside a plain one.

use longlog::{Read, Store};

use crate::appends::race;
use crate::lane::{Contender, Longlog};
use crate::report::{Report, Target};
use crate::timing::Timings;
use crate::workload::Workload;
use crate::{Result, files, scratch, unindexed};

const EVENTS: usize = 300_000;

fn plain_and_encrypted() -> Result<[(Store, tempfile::TempDir); 2]> {
    let open = |key| -> Result<_> {
        let (directory, mut options) = (scratch()?, unindexed());
        options.encryption_key = key;
        Ok((Store::open_with(directory.path(), options)?, directory))
    };
    Ok([open(None)?, open(Some("5".repeat(64).parse()?))?])
}

pub fn measure(report: &mut Report) -> Result {
    for writers in [1, 64] {
        let stores = plain_and_encrypted()?;
        let lanes: [(_, &dyn Contender); 2] = [
            ("plain", &Longlog::embedded(&stores[0].0, writers)?),
            ("encrypted", &Longlog::embedded(&stores[1].0, writers)?),
        ];
        let title = format!("Encrypted appends by {writers}, against plain");
        let [plain, encrypted] = race(report, &title, writers, lanes)?;
        report.measure(&title, encrypted / plain, Target::AtLeast(0.85), "");
    }

    let (stores, mut sessions, mut sizes) = (plain_and_encrypted()?, Vec::new(), Vec::new());
    for (store, directory) in &stores {
        let (session, mut workload) =
            (store.session_or_create(("bench", "user", "session"))?, Workload::new(1));
        for _ in 0..EVENTS / 1000 {
            session.append(Vec::from_iter(workload.by_ref().take(1000)))?;
        }
        store.vacuum()?;
        let bytes = files(directory.path())?.into_iter().map(|file| Ok(file.metadata()?.len()));
        sizes.push(bytes.sum::<Result<u64>>()? as f64 / session.info()?.payload_bytes as f64);
        sessions.push(session);
    }
    let detail = format!("a plain store takes {:.2}", sizes[0]);
    report.measure("Encrypted disk per payload byte", sizes[1], Target::AtMost(0.8), detail);

    let mut timings = <[Timings; 2]>::default();
    for at in [0, 1].repeat(7) {
        timings[at]
            .time(|| Ok(sessions[at].events(Read::all()).try_for_each(|it| it.map(drop))?))?;
    }
    let [plain, encrypted] = timings.map(|mut times| EVENTS as f64 * 1e3 / times.median());
    let detail = format!("{encrypted:.0} events a second against {plain:.0}");
    report.measure(
        "Encrypted replay, against plain",
        encrypted / plain,
        Target::AtLeast(0.7),
        detail,
    );
    Ok(())
}
