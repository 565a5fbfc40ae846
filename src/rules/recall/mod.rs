//! Search: the words and the vectors of events, and the ranking of what a query finds.

mod dates;
pub(crate) mod fusion;
pub(crate) mod hit;
pub(crate) mod index;
mod matches;
pub(crate) mod page;
mod period;
mod pieces;
mod postings;
mod query;
mod ranking;
pub(crate) mod request;
pub(crate) mod scope;
pub(crate) mod search;
mod terms;
pub(crate) mod vectors;
mod words;
