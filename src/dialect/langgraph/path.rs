//! The messages of a thread's newest checkpoint, as their positions.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::Value;

use super::{kind, record};
use crate::dialect::json::Object;
use crate::dialect::{Log, langchain};
use crate::types::error::Result;
use crate::types::event::{Event, LoggedEvent};

const CHANNEL: &str = "messages";
/// The keys of the root graph's records begin with this, and go on with a checkpoint's id.
const ROOT: &str = " ";
/// A list of any length has fewer levels of chunks, so more are a cycle.
const DEPTH_MAX: usize = 12;
const POSITIONS_MAX: usize = 1 << 24;
const REMOVE_ALL: &str = "__remove_all__";

/// `None` if the session is no thread. Some of the positions may be those of aliases.
pub(crate) fn newest(log: &dyn Log) -> Result<Option<Vec<u64>>> {
    let is_checkpoint =
        |event: &LoggedEvent| event.key.as_ref().is_some_and(|it| it.ends_with('c'));
    let Some(event) =
        log.filed_backward(ROOT)?.find_or_last(|it| it.as_ref().map_or(true, is_checkpoint))
    else {
        return Ok(None);
    };
    let event = event?;
    if !event.content_type.starts_with(super::PREFIX) {
        return Ok(None);
    }
    let checkpoint = record(&event).unwrap_or_default();
    let values = &checkpoint["values"];
    let is_delta = checkpoint["checkpoint"]["channel_versions"].get(CHANNEL).is_some();
    match values.get(CHANNEL) {
        None if is_delta => replayed(log, checkpoint),
        shape => positions(log, shape.unwrap_or(&Value::Null)),
    }
    .map(Some)
}

/// The position of the message that an alias gives its id to.
pub(crate) fn aliased(event: &Event) -> Option<u64> {
    let alias = (kind(event) == "alias+json").then(|| Object::parse(&event.payload))??;
    alias.text("of")?.parse().ok()
}

/// Those that a shape lists.
fn positions(log: &dyn Log, shape: &Value) -> Result<Vec<u64>> {
    let mut items = listed(shape);
    for _ in 0..DEPTH_MAX {
        let chunks = items.iter().filter(|it| **it < 0).map(|it| it.unsigned_abs());
        let chunks = HashMap::<_, Vec<i64>>::from_iter(
            log.at(&Vec::from_iter(chunks))?
                .iter()
                .map(|it| (it.seq.0, serde_json::from_slice(&it.payload).unwrap_or_default())),
        );
        if chunks.is_empty() {
            break;
        }
        let inner = |item: &i64| chunks.get(&item.unsigned_abs()).filter(|_| *item < 0);
        let unpacked =
            items.iter().flat_map(|it| inner(it).map_or(std::slice::from_ref(it), |it| it));
        items = unpacked.copied().take(POSITIONS_MAX).collect();
    }
    Ok(items.into_iter().filter_map(|item| u64::try_from(item).ok()).collect())
}

/// A negative number stands for the chunk at that position.
fn listed(shape: &Value) -> Vec<i64> {
    match shape {
        Value::Array(shapes) => shapes.iter().flat_map(listed).collect(),
        _ if shape.get("snapshot").is_some() => listed(&shape["snapshot"]),
        _ => {
            let each = shape["each"].as_array().into_iter().flatten();
            each.chain(shape.get("at")).filter_map(Value::as_i64).collect()
        }
    }
}

/// A delta channel has its value only now and then, and is rebuilt from the writes since.
fn replayed(log: &dyn Log, mut checkpoint: Value) -> Result<Vec<u64>> {
    let (mut shapes, mut seen) = (Vec::new(), std::collections::HashSet::new());
    while checkpoint["values"].get(CHANNEL).is_none()
        && let Some(parent) = checkpoint["parent"].as_str().filter(|it| seen.insert(it.to_string()))
    {
        let step: Vec<_> = log.filed_backward(&format!("{ROOT}{parent} "))?.try_collect()?;
        let records = step.iter().sorted_by_key(|it| it.seq).filter_map(|it| record(it));
        let (writes, own): (Vec<_>, Vec<_>) = records.partition(|it| it.get("task").is_some());
        let order = |it: &Value| (it["path"].to_string(), it["task"].to_string());
        let values =
            writes.iter().sorted_by_key(|it| order(it)).filter_map(|it| it["values"].as_array());
        let written =
            values.flatten().filter(|pair| pair[0] == CHANNEL).map(|pair| pair[1].clone());
        shapes.push(Value::from_iter(written));
        checkpoint = own.into_iter().next_back().unwrap_or_default();
    }
    shapes.push(checkpoint["values"][CHANNEL].take());
    shapes.reverse();
    Ok(added(log.at(&positions(log, &shapes.into())?)?))
}

/// What LangGraph's reducer makes of some messages: one with a known id replaces that, or removes it.
fn added(written: Vec<LoggedEvent>) -> Vec<u64> {
    let (mut list, mut places) = (Vec::new(), HashMap::new());
    for event in written {
        let of_alias = || aliased(&event).and(Object::parse(&event.payload)?.text("id"));
        let id = event.anchors.first().cloned().or_else(of_alias);
        let seq = (!langchain::removes(&event)).then_some(event.seq.0);
        match id {
            Some(id) if seq.is_none() && id == REMOVE_ALL => (list, places) = Default::default(),
            Some(id) if places.contains_key(&id) => list[places[&id]] = seq,
            id => {
                places.extend(id.map(|id| (id, list.len())));
                list.push(seq);
            }
        }
    }
    list.into_iter().flatten().collect()
}
