//! Search: the words of events, their index, and the ranking of what a query finds.

pub(crate) mod hit;
pub(crate) mod index;
mod postings;
mod query;
mod ranking;
pub(crate) mod search;
mod words;
