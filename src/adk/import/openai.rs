//! Reading the database of the OpenAI Agents SDK's `SQLiteSession`, into the events that
//! `longlog.openai_agents` would have written.

use std::collections::HashMap;

use itertools::Itertools;
use rusqlite::Connection;
use serde_json::value::RawValue;

use super::sqlite::{count, each_row, get, in_row, sql, text};
use super::{Events, Importer, Job, Progress, Source, Visit, Written, database};
use crate::api::draft::Draft;
use crate::render::chat::OPENAI_ITEMS;
use crate::types::error::{Error, Result};
use crate::types::event::{Call, Event};
use crate::types::json::Json;
use crate::types::limits;
use crate::types::session::SessionKey;
use crate::types::state::State;

/// The adapter's defaults, since the SDK knows neither.
const OWNER: (&str, &str) = ("openai-agents", "default");

/// Each kind of call that gets an output, with the kind of that.
const PAIRS: [(&str, &str); 9] = [
    ("function_call", "function_call_output"),
    ("custom_tool_call", "custom_tool_call_output"),
    ("shell_call", "shell_call_output"),
    ("local_shell_call", "local_shell_call_output"),
    ("apply_patch_call", "apply_patch_call_output"),
    ("computer_call", "computer_call_output"),
    ("tool_search_call", "tool_search_output"),
    ("program", "program_output"),
    ("mcp_approval_request", "mcp_approval_response"),
];

/// The quoted name of the table of messages, which the SDK's user may choose, if there is one.
pub(super) fn recognize(database: &Connection) -> Result<Option<String>> {
    let with_column = |column: &str| {
        let mut found = Vec::new();
        let query = format!(
            "SELECT t.name FROM sqlite_schema t, pragma_table_info(t.name) c
             WHERE t.type = 'table' AND c.name = '{column}'"
        );
        each_row(database, &query, |row| {
            found.push(format!("\"{}\"", text(row, 0)?.replace('"', "\"\"")));
            Ok(())
        })
        .map(|()| found)
    };
    let tables = with_column("message_data")?.into_iter().at_most_one().map_err(|tables| {
        Error::invalid(format!("it has several tables of messages: {}", tables.format(", ")))
    })?;
    for table in if tables.is_some() { with_column("branch_id")? } else { Vec::new() } {
        let query = format!("SELECT EXISTS (SELECT 1 FROM {table} WHERE branch_id != 'main')");
        if database.query_row(&query, [], |row| row.get(0)).map_err(sql)? {
            return Err(Error::invalid("its conversations have branches, which would be mixed up"));
        }
    }
    Ok(tables)
}

pub(super) fn import(database: &Connection, table: &str, importer: &mut Importer) -> Result<()> {
    // One transaction sees one state of a database that the SDK may be writing.
    database.execute_batch("BEGIN").map_err(sql)?;
    let totals = format!("SELECT count(DISTINCT session_id), count(*) FROM {table}");
    let found = database.query_row(&totals, [], |row| {
        Ok(Progress::Found { sessions: count(row, 0)?, events: count(row, 1)? })
    });
    (importer.progress)(found.map_err(sql)?);

    let sessions = format!("SELECT session_id, count(*) FROM {table} GROUP BY 1 ORDER BY max(id)");
    each_row(database, &sessions, |row| {
        let key = SessionKey::from((OWNER.0, OWNER.1, text(row, 0)?));
        let (events, event_count) =
            (Rows { database, table, id: &key.id }, count(row, 1).map_err(sql)?);
        let source =
            Source { key: key.clone(), state: State::new(), updated: None, event_count, events };
        let imported = importer.import(source);
        importer.settle(&key, imported)
    })
}

struct Rows<'a> {
    database: &'a Connection,
    table: &'a str,
    id: &'a str,
}

impl Events for Rows<'_> {
    /// Each is a pair of its time and its item.
    fn for_each(&mut self, visit: Visit) -> Result<()> {
        let query = format!(
            "SELECT id, unixepoch(created_at), octet_length(message_data),
                    iif(octet_length(message_data) <= {}, message_data, NULL)
             FROM {} WHERE session_id = ?1 ORDER BY id",
            limits::PAYLOAD_MAX_BYTES,
            self.table,
        );
        let mut statement = self.database.prepare(&query).map_err(sql)?;
        let mut rows = statement.query([self.id]).map_err(sql)?;
        while let Some(row) = rows.next().map_err(sql)? {
            let mut take = || {
                database::check_event_bytes(get(row, 2)?)?;
                let (time, item) = (get::<Option<i64>>(row, 1)?, database::event(text(row, 3)?)?);
                visit(&Json::trusted(format!("[{},{item}]", serde_json::Value::from(time))))
            };
            take().map_err(|error| in_row(self.table, row, error))?;
        }
        Ok(())
    }

    fn write(&mut self, draft: &Draft, mut job: Job) -> Result<Written> {
        let mut log = Log::default();
        self.for_each(&mut |pair| {
            let (time, item) = serde_json::from_str(pair.as_str()).map_err(Error::invalid)?;
            log.push(time, item, draft)?;
            job.advance(pair);
            Ok(())
        })?;
        Ok(Written { events: log.flush(draft)?, last_timestamp: None })
    }
}

#[derive(Default)]
struct Log {
    /// Each with its items.
    events: Vec<(Event, Vec<String>)>,
    bytes: usize,
    /// Whether the last event is the model's, which its next item joins, so that no summary parts
    /// reasoning from what that led to.
    is_models_turn: bool,
    /// The tools of the calls that are open.
    tools: HashMap<String, String>,
}

impl Log {
    fn push(&mut self, time: Option<f64>, item: &RawValue, draft: &Draft) -> Result<()> {
        let members: HashMap<String, &RawValue> =
            serde_json::from_str(item.get()).unwrap_or_default();
        let text = |name: &str| serde_json::from_str::<String>(members.get(name)?.get()).ok();
        let id = ["call_id", "approval_request_id", "id"].into_iter().find_map(text);
        let kind = text("type").unwrap_or_default();

        let mut event =
            Event { timestamp: time, ..Event::new(OPENAI_ITEMS, "").author("assistant") };
        match (id, text("role")) {
            (Some(id), _) if PAIRS.iter().any(|pair| pair.1 == kind) => {
                event = event.author(self.tools.remove(&id).unwrap_or("tool".into())).result(id);
            }
            (_, Some(role)) if role != "assistant" => event.author = role,
            (Some(id), _) if PAIRS.iter().any(|pair| pair.0 == kind) => {
                let tool = text("name").unwrap_or(kind.trim_end_matches("_call").to_owned());
                self.tools.insert(id.clone(), tool.clone());
                event.calls.push(Call::new(id, tool));
            }
            _ => {}
        }
        let is_models = event.author == "assistant" && event.results.is_empty();
        if !(std::mem::replace(&mut self.is_models_turn, is_models) && is_models) {
            if self.events.len() >= limits::PAGE_MAX_ENTRIES || self.bytes >= limits::PAGE_MAX_BYTES
            {
                self.flush(draft)?;
            }
            self.events.push((Event { calls: Vec::new(), ..event.clone() }, Vec::new()));
        }
        if let Some((last, items)) = self.events.last_mut() {
            last.calls.extend(event.calls);
            items.push(item.get().to_owned());
        }
        self.bytes += item.get().len();
        Ok(())
    }

    fn flush(&mut self, draft: &Draft) -> Result<u64> {
        self.bytes = 0;
        let whole = |(event, items): (Event, Vec<String>)| Event {
            payload: format!("[{}]", items.join(",")).into(),
            ..event
        };
        Ok(draft.append(Vec::from_iter(self.events.drain(..).map(whole)))?.last_seq.0)
    }
}
