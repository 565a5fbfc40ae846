//! The inspector: web pages that show a store, and change nothing in it.
//!
//! A page is a function of a [`Visit`] and an address, and is whole as the server sends it. The
//! script only fetches pages again and puts in what differs. The server says who is let in.

mod address;
mod failure;
mod filters;
mod html;
mod invocation;
mod paging;
mod reply;
mod search;
mod session;
mod sessions;
pub(crate) mod sign_in;
mod unfinished;
mod visit;

use axum::http::Uri;
use axum::response::Response;

use self::address::{Address, Changes, Chart, File, Invocation, RawEvent, Search};
use self::address::{Sessions, Timeline, Unfinished};
pub(crate) use self::failure::refusal;
pub(crate) use self::reply::asset;
pub(crate) use self::visit::Visit;
use crate::api::session::Session;
use crate::types::error::Result;

/// A page reads about this many events at most, unless its visitor asks for more.
const READ_MAX_EVENTS: u64 = 5000;

/// Whether the answer waits for a session to change, as a subscription does.
pub(crate) fn waits(uri: &Uri) -> bool {
    uri.path() == Changes::PATH
}

/// The page at an address, or one that says why there is none. It blocks.
pub(crate) fn answer(visit: &Visit, uri: &Uri) -> Response {
    let query = uri.query().unwrap_or_default();
    let page = match uri.path() {
        Sessions::PATH => of_store(visit, query, sessions::page),
        Unfinished::PATH => of_store(visit, query, unfinished::page),
        Timeline::PATH => of_session(visit, query, session::page),
        Chart::PATH => of_session(visit, query, session::chart::page),
        Changes::PATH => of_session(visit, query, session::changes::wait),
        RawEvent::PATH => of_session(visit, query, session::download::event),
        File::PATH => of_session(visit, query, session::download::file),
        Search::PATH => of_store(visit, query, search::page),
        Invocation::PATH => of_session(visit, query, invocation::page),
        // Back or a reload may ask for the form again, once the visitor is in.
        sign_in::PATH => Ok(sign_in::go_on("/")),
        _ => Ok(failure::no_such_page(visit)),
    };
    page.unwrap_or_else(|error| failure::page(Some(visit), &error))
}

fn of_store<A: Address>(
    visit: &Visit,
    query: &str,
    page: fn(&Visit, A) -> Result<Response>,
) -> Result<Response> {
    page(visit, address::parse(query)?)
}

fn of_session<A: Address>(
    visit: &Visit,
    query: &str,
    page: fn(&Visit, &Session, A) -> Result<Response>,
) -> Result<Response> {
    page(visit, &visit.session(&address::session(query)?)?, address::parse(query)?)
}
