//! An invocation's checkpoints as they were written, a page at a time.

use super::listing::InvocationInfo;
use super::stored;
use crate::format::key::Space;
use crate::format::record;
use crate::ledger::Ledger;
use crate::rules::session::listing::Cursor;
use crate::types::checkpoint::Checkpoint;
use crate::types::error::Result;
use crate::types::event::Seq;
use crate::types::limits;

/// One page of checkpoints. It may be short or empty before the last.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only the inspector reads it"))]
pub(crate) struct CheckpointPage {
    pub invocation: InvocationInfo,
    /// Where the log ended when the invocation began, and when it was last written to.
    pub began_after: Seq,
    pub last_seq: Seq,
    pub checkpoints: Vec<LoggedCheckpoint>,
    pub next: Option<Cursor>,
}

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only the inspector reads it"))]
pub(crate) struct LoggedCheckpoint {
    /// Where the log ended when it was written.
    pub after_seq: Seq,
    /// Without its id, of which only a receipt is kept.
    pub checkpoint: Checkpoint,
}

/// Invocations that ran side by side share their positions, so `page_size` bounds what is looked at.
pub(crate) fn page(
    ledger: &Ledger,
    id: &str,
    after: Option<&Cursor>,
    page_size: usize,
) -> Result<CheckpointPage> {
    let (size, run) = (limits::page_size(page_size)?, stored::begun(ledger, id)?);
    let range = Cursor::narrow(after, ledger.keys.span(Space::Checkpoint, run.run()))?;
    let mut rows = ledger.view.rows(range).expecting(size + 1).decoded::<record::Checkpoint>();

    let (mut checkpoints, mut last, mut bytes) = (Vec::new(), None, 0);
    for found in rows.by_ref().take(size) {
        let (key, stored) = found?;
        bytes += stored.value.len();
        if stored.invocation_id == id {
            let checkpoint = Checkpoint::from_record(stored)?;
            checkpoints.push(LoggedCheckpoint { after_seq: Seq(key.position()), checkpoint });
        }
        last = Some(key);
        if bytes >= limits::PAGE_MAX_BYTES {
            break;
        }
    }
    Ok(CheckpointPage {
        invocation: run.info(&ledger.head, ledger.present),
        began_after: Seq(run.began_after),
        last_seq: Seq(run.last_seq),
        checkpoints,
        next: rows.next().transpose()?.and(last).map(Cursor::after),
    })
}
