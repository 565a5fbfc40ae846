//! Counting through an activity, for whoever listens.

use crate::format::Row;
use crate::service::report::{Activity, Progress};
use crate::types::error::Result;

/// Is told of progress. Its error, such as a client that has gone, ends the work.
pub(crate) type Listener<'a> = &'a mut dyn FnMut(Progress) -> Result<()>;

/// Counts through one activity.
pub(crate) struct Reporter<'a> {
    progress: Progress,
    listener: Listener<'a>,
}

impl<'a> Reporter<'a> {
    pub fn new(activity: Activity, listener: Listener<'a>) -> Self {
        Self { progress: Progress { activity, done: 0, total: None }, listener }
    }

    pub fn of(mut self, total: u64) -> Self {
        self.progress.total = Some(total);
        self
    }

    pub fn count(&mut self, rows: &[Row]) -> Result<()> {
        self.advance(rows.len() as u64)
    }

    pub fn advance(&mut self, by: u64) -> Result<()> {
        self.progress.done += by;
        (self.listener)(self.progress)
    }

    pub fn done(&self) -> u64 {
        self.progress.done
    }
}
