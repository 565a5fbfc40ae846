//! All of an app's or a user's sessions with their state, for ADK.

use std::collections::BTreeSet;

use super::store::Store;
use crate::rules::log::read::Read;
use crate::rules::session::listing::SessionQuery;
use crate::rules::session::roster::Roster;
use crate::service::{App, operations as op};
use crate::types::error::{Error, Result};
use crate::types::limits;

impl Store {
    #[doc(hidden)]
    #[allow(clippy::missing_errors_doc, reason = "no part of the API")]
    pub fn roster(&self, app: &str, user: Option<String>) -> Result<Roster> {
        let get = op::GetRoster { user };
        if self.service()?.knows(&get) {
            return self.run(&App(app.to_owned()), get);
        }
        // An older server has only pages. A session that is written to meanwhile moves to the
        // front, where a second pass finds it.
        let query = SessionQuery {
            user: get.user,
            ..SessionQuery::app(app).page_size(limits::PAGE_MAX_ENTRIES)
        };
        let twice = self.sessions(query.clone()).chain(self.sessions(query));
        let mut roster = Roster::default();
        for key in twice.map(|info| Ok(info?.key)).collect::<Result<BTreeSet<_>>>()? {
            match self.attach(key, None).read(&Read::all().limit(0).with_state()) {
                Ok(page) => {
                    roster.sessions.push(page.session);
                    roster.states.extend(page.state);
                }
                Err(Error::SessionNotFound { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(roster)
    }
}
