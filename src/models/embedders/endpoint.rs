//! An embedder behind OpenAI's embeddings API.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::{Purpose, Vectors};
use crate::models::http::{self, Endpoint, Failure, complaint};
use crate::types::error::Result;

const WHOSE: &str = "an embedder";
const METHOD: &str = "/embeddings";
/// Some servers take no more at once, unless they are told to.
const BATCH_TEXTS: usize = 32;
/// No server that works refuses this.
const HARMLESS: &str = "hello";

pub(super) fn check(url: &str) -> Result<()> {
    http::address(WHOSE, url, METHOD).map(drop)
}

pub(super) fn embed(
    url: &str,
    model: &str,
    key: &str,
    texts: &[String],
    purpose: Purpose,
) -> Vectors {
    let asker = Asker { endpoint: Endpoint::new(WHOSE, url, METHOD)?.key(key), model, purpose };
    let mut vectors = Vec::new();
    for batch in texts.chunks(BATCH_TEXTS) {
        vectors.extend(match asker.ask(batch) {
            Err(error) if purpose == Purpose::Events && is_refusal(&*error) => {
                let blank = vec![0.0; asker.ask(&[HARMLESS.to_owned()])?.concat().len()];
                asker.in_halves(batch, &blank)?
            }
            answered => answered?,
        });
    }
    Ok(vectors)
}

fn is_refusal(error: &(dyn std::error::Error + 'static)) -> bool {
    error.downcast_ref::<Failure>().is_some_and(|failure| failure.is_refusal)
}

struct Asker<'a> {
    endpoint: Endpoint,
    model: &'a str,
    purpose: Purpose,
}

impl Asker<'_> {
    /// For texts that were refused together. One that is refused alone gets a vector that is near to
    /// nothing, so that it does not hold up the rest of its session.
    fn in_halves(&self, refused: &[String], blank: &[f32]) -> Vectors {
        if refused.len() == 1 {
            tracing::warn!("the embedder refuses a text, which only its words will find");
            return Ok(vec![blank.to_vec()]);
        }
        let mut vectors = Vec::new();
        for half in refused.chunks(refused.len().div_ceil(2)) {
            vectors.extend(match self.ask(half) {
                Err(error) if is_refusal(&*error) => self.in_halves(half, blank)?,
                answered => answered?,
            });
        }
        Ok(vectors)
    }

    fn ask(&self, texts: &[String]) -> Vectors {
        #[derive(Deserialize)]
        struct Answer {
            data: Vec<Item>,
        }
        #[derive(Deserialize)]
        struct Item {
            #[serde(default)]
            index: usize,
            embedding: Vec<f32>,
        }

        let (seconds, attempts) = if self.purpose == Purpose::Query { (5, 1) } else { (120, 4) };
        let request = json!({"model": self.model, "input": texts}).to_string();
        let body = self.endpoint.post(&request, Duration::from_secs(seconds), attempts)?;
        let Answer { mut data } = serde_json::from_slice(&body).map_err(|_| {
            self.endpoint
                .quote(&format!("the answer is no list of embeddings: {}", complaint(&body)))
        })?;
        data.sort_by_key(|item| item.index);
        Ok(data.into_iter().map(|item| item.embedding).collect())
    }
}
