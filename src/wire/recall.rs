//! Searches and redactions.

use super::{Wire, api};
use crate::rules::log::selection::{Selection, Viewer};
use crate::rules::path::Path;
use crate::rules::recall::hit::Hit;
use crate::rules::recall::request::{Asked, QueryVector, Search};
use crate::rules::recall::scope::Others;
use crate::rules::recall::vectors::embedding::{EmbeddingPlan, EmbeddingTicket};
use crate::rules::redaction::Redacted;
use crate::service::operations::{Find, SearchPlan};
use crate::types::error::Result;

message!(Viewer = api::Viewer { branch, scope });
message! {
    Hit = api::Hit {
        app, user, session, seq, score, snippet, offset, by_meaning, event, around, summary_from
    }
}
message!(Others = api::OtherSessions { is_limited, through });
scalar!(Path = api::Path, |path| api::Path { positions: path.0.to_vec() }, |wire| Ok(Path(
    wire.positions.into()
)));
message!(QueryVector = api::QueryVector { model, values });
message!(SearchPlan = api::SearchPlan { text, unembedded });
message!(EmbeddingTicket = api::EmbeddingTicket { first_seq, last_seq, digest });
message!(EmbeddingPlan = api::EmbeddingPlan { ticket, texts, log_end });
only_field!(Option<EmbeddingPlan> = api::PlanEmbeddingResponse { plan });
only_field!(Vec<Hit> = api::SearchResponse { hits });
message!(
    Redacted = api::Redacted { events, withdrew_summaries, remaining_summaries, other_places }
);

impl Wire<Option<api::Selection>> for Selection {
    fn to_wire(&self) -> Option<api::Selection> {
        let Self { author, tool, invocation, since, until, live, viewer } = self;
        (!self.is_everything())
            .then(|| fill!(api::Selection { author, tool, invocation, since, until, live, viewer }))
    }

    fn from_wire(wire: Option<api::Selection>) -> Result<Self> {
        let wire = wire.unwrap_or_default();
        let (since, until, viewer) = (take!(wire.since), take!(wire.until), take!(wire.viewer));
        Ok(Self {
            author: wire.author,
            live: wire.live,
            tool: wire.tool,
            invocation: wire.invocation,
            since,
            until,
            viewer,
        })
    }
}

impl Wire<api::SearchRequest> for Asked {
    fn to_wire(&self) -> api::SearchRequest {
        let Self { search: Search { query, limit, around, from, to, only, words_only }, vector } =
            self;
        fill! {
            api::SearchRequest {
                query, limit, around, from as from_seq, to as to_seq, only, words_only, vector
            }
        }
    }

    fn from_wire(wire: api::SearchRequest) -> Result<Self> {
        let (mut search, limit): (_, Option<usize>) = (Search::new(wire.query), take!(wire.limit));
        (search.limit, search.around) = (limit.unwrap_or(search.limit), take!(wire.around));
        (search.from, search.to, search.only) =
            (take!(wire.from_seq), take!(wire.to_seq), take!(wire.only));
        search.words_only = wire.words_only;
        Ok(Self { search, vector: take!(wire.vector) })
    }
}
required!(Asked = api::SearchRequest);

impl Wire<api::SearchRequest> for Find {
    fn to_wire(&self) -> api::SearchRequest {
        let Self { user, session, incarnation, others, path, asked } = self;
        let (user, session) = (user.clone(), session.clone());
        let (incarnation, others) = (incarnation.to_wire(), others.to_wire());
        api::SearchRequest {
            user,
            session,
            incarnation,
            others,
            path: path.to_wire(),
            ..asked.to_wire()
        }
    }

    fn from_wire(mut wire: api::SearchRequest) -> Result<Self> {
        Ok(Self {
            user: std::mem::take(&mut wire.user),
            session: wire.session.take(),
            incarnation: take!(wire.incarnation),
            others: Wire::from_wire(wire.others.take())?,
            path: Wire::from_wire(wire.path.take())?,
            asked: Wire::from_wire(wire)?,
        })
    }
}
required!(Find = api::SearchRequest);
