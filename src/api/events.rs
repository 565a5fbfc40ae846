//! The iterator over a read.

use std::thread::{self, JoinHandle};

use super::session::Session;
use crate::rules::log::read::{Page, Read};
use crate::types::error::Result;
use crate::types::event::LoggedEvent;
use crate::types::paging::paged;

/// The events of a read, from [`Session::events`]. An error is the last item.
pub struct Events(Box<dyn Iterator<Item = Result<LoggedEvent>> + Send>);

impl Events {
    pub(crate) fn new(session: Session, read: Read) -> Self {
        let mut pager = Pager { session, next: Some(read), stride: None, ahead: Ahead(None) };
        Self(Box::new(paged(move || pager.page())))
    }
}

impl Iterator for Events {
    type Item = Result<LoggedEvent>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

/// Most of a long read's time goes to decompression, so a second thread reads every other page.
struct Pager {
    session: Session,
    /// What is left to read before the page that `ahead` has.
    next: Option<Read>,
    /// How many positions a page is sure enough to hold, once one has been full.
    stride: Option<u64>,
    ahead: Ahead,
}

struct Ahead(Option<JoinHandle<Result<Page>>>);

impl Pager {
    fn page(&mut self) -> Result<(Vec<LoggedEvent>, bool)> {
        let page = match (self.next.take(), &mut self.ahead.0) {
            (Some(read), Some(_)) => self.session.read(&read)?,
            (Some(read), None) => {
                let near = self.send_ahead(&read).unwrap_or(read);
                self.session.read(&near)?
            }
            (None, ahead) => match ahead.take() {
                Some(thread) => thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it))?,
                None => return Ok((Vec::new(), false)),
            },
        };
        self.session.bind(page.session.incarnation);
        if page.next.is_some() {
            self.stride = Some(page.events.len() as u64 * 7 / 8 + 1);
        }
        self.next = page.next;
        Ok((page.events, true))
    }

    /// Has a thread start on the far part of a read, and returns the near part.
    fn send_ahead(&mut self, read: &Read) -> Option<Read> {
        let ((near, far), session) = (read.split(self.stride?)?, self.session.clone());
        let thread = thread::Builder::new().name("longlog-ahead".to_owned());
        self.ahead.0 = Some(thread.spawn(move || session.read(&far)).ok()?);
        Some(near)
    }
}

/// The thread holds the store open, which its caller may be about to drop and open again.
impl Drop for Ahead {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}
