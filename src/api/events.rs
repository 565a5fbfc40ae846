//! The iterator over a read.

use super::session::Session;
use crate::rules::log::read::Read;
use crate::types::error::Result;
use crate::types::event::LoggedEvent;
use crate::types::paging::paged;

/// The events of a read, from [`Session::events`]. An error is the last item.
pub struct Events(Box<dyn Iterator<Item = Result<LoggedEvent>> + Send>);

impl Events {
    pub(crate) fn new(mut session: Session, mut read: Read) -> Self {
        Self(Box::new(paged(move || {
            let page = session.read(&read)?;
            session.bind(page.session.incarnation);
            let more = page.next.is_some();
            read = page.next.unwrap_or_default();
            Ok((page.events, more))
        })))
    }
}

impl Iterator for Events {
    type Item = Result<LoggedEvent>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}
