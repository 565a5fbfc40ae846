//! How a page stays live: it asks to be told when the session is no longer as it shows it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::Response;

use crate::api::session::Session;
use crate::inspector::address::{Address, Changes};
use crate::inspector::reply;
use crate::inspector::visit::Visit;
use crate::rules::invocation::listing::{InvocationInfo, InvocationQuery};
use crate::service::feed::Update;
use crate::types::error::Result;
use crate::types::event::Seq;
use crate::types::session::SessionInfo;
use crate::types::state::State;

/// Less than proxies allow a request.
const WAIT_MAX: Duration = Duration::from_secs(25);
/// How soon it notices that its visitor has gone, or that the server is stopping.
const PATIENCE: Duration = Duration::from_millis(200);
/// A summary, a redaction or a lapsed lease comes without an event, so it is looked for.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const UNFINISHED_MAX: usize = 4;

/// All that tells whether a session's page is out of date.
pub struct Standing {
    pub info: SessionInfo,
    /// The first few.
    pub unfinished: Vec<InvocationInfo>,
    /// For a page that shows shared keys, which other sessions change.
    state: Option<State>,
}

impl Standing {
    pub fn read(visit: &Visit, session: &Session, with_state: bool) -> Result<Self> {
        let info = session.info()?;
        let query = InvocationQuery { page_size: UNFINISHED_MAX, ..InvocationQuery::unfinished() };
        let unfinished = match info.unfinished_invocations {
            0 => Vec::new(),
            _ => visit
                .invocations(query.session(&info.key))?
                .take(UNFINISHED_MAX)
                .collect::<Result<_>>()?,
        };
        Ok(Self { info, unfinished, state: with_state.then(|| session.state()).transpose()? })
    }

    /// The address that answers once this is out of date.
    pub fn link(&self) -> String {
        Changes { seen: self.version(), state: self.state.as_ref().map(|_| true) }
            .link_in(&self.info.key)
    }

    pub fn version(&self) -> String {
        let (info, mut hasher) = (&self.info, DefaultHasher::new());
        (info.incarnation, info.updated_at, info.last_seq).hash(&mut hasher);
        (info.covered_seq, info.pruned_events, info.redactions).hash(&mut hasher);
        self.unfinished.iter().for_each(|run| (&run.id, run.status).hash(&mut hasher));
        self.state
            .iter()
            .flatten()
            .for_each(|(key, value)| (key, value.as_str()).hash(&mut hasher));
        format!("{:x}", hasher.finish())
    }
}

/// Answers 200 once the session has changed, or 204 to be asked again.
pub fn wait(
    visit: &Visit,
    session: &Session,
    Changes { seen, state }: Changes,
) -> Result<Response> {
    let mut updates = session.subscribe(Seq(session.info()?.last_seq.0 + 1))?;
    let (started, mut looked_at) = (Instant::now(), None::<Instant>);
    while visit.is_wanted() && started.elapsed() < WAIT_MAX {
        if looked_at.is_none_or(|at| at.elapsed() >= LOOK_INTERVAL) {
            if Standing::read(visit, session, state.is_some())?.version() != seen {
                return Ok(reply::empty(StatusCode::OK));
            }
            looked_at = Some(Instant::now());
        }
        if let Some(Update::Event(_)) = updates.next_within(PATIENCE)? {
            looked_at = None;
        }
    }
    Ok(reply::empty(StatusCode::NO_CONTENT))
}
