//! What `--help` says after each command's flags. `-h` leaves it out.

pub const APPEND: &str = r#"Each line is one JSON object: an event, or a checkpoint of an invocation.
  {"id": "e1", "invocation_id": "turn-1", "author": "user", "content": "Hello"}
  {"checkpoint": "began", "invocation_id": "turn-1"}

Each line is acknowledged once it is durable. Lines that are already waiting are
committed together, and the command never waits for more. A line whose id and
content are already stored gets its first position again. A bad line is named by
its number and stops the command; if it is the first, no session is made.

Input is UTF-8, or UTF-16 with a byte-order mark. CRLF and blank lines are fine.
Values read back as written, less the whitespace between tokens: big integers,
1.0, key order and NUL all survive. The limits are 64 MiB for content, 1 KiB for
a name, 256 levels of JSON, and 256 MiB for a line.

Event lines:
Every field is optional, and null counts as absent. An unknown field is an error,
since it would be lost.
  id              Unique in the session. The default is a UUID
  invocation_id   Its invocation. The default is --invocation
  author          Who wrote it
  timestamp       Seconds since the Unix epoch. The default is the store's clock
  content         Any JSON
  state_delta     The keys to replace. user: and app: keys are shared, and
                  temp: keys are dropped
  calls, results  The ids of the tool calls that it opens and answers
  seq             Its position, which is ignored on input
`log --json` prints the following only where they are set:
  state_remove    The keys to remove, after state_delta is applied
  tools           An object from call id to the tool's name
  long_running    The calls whose answer comes from outside
  interim         The results that are not final
  usage           {"input_tokens", "output_tokens", "model"}
  content_type    The type of a payload that is not JSON. For text/..., content
                  is a string
  content_base64  The bytes of any other such payload
  scope           The isolated task that it belongs to
  anchors         The keys under which the newest event survives pruning
  standing        The keys under which the newest event stays in the prompt
  key             A key to find it by. It is stored in the clear: use no secret
  rewound         Output only: it was undone
  rewinds_to      Output only: it is a marker that undoes from that position on

Checkpoint lines:
"checkpoint" names a step of the invocation in invocation_id.
  began, resumed, completed, abandoned
  agent_saved     With agent and state
  agent_finished  With agent
  call_started    With call, tool and arguments
  call_finished   With call and result
  paused, failed  With reason
`began` takes the invocation's lease, and its later lines are written under that.

A checkpoint without an id is known by the id of the last event line before it
and by its place after that line, so a repeat is safe. Where there is no such
line, as for a leading `began`, or that line has no id, give the checkpoint one.

With --json, an event is acknowledged by {"id", "seq"}, and a checkpoint by
{"invocation_id", "epoch", "stored"}. stored is false if RESUMABILITY is off."#;

pub const LOG: &str =
    "Each gap that pruning left is reported on standard error. With --from, a gap is
an error. A TIME without an offset is local, and may be seconds since 1970.

With --json, each event is a line, whose fields `longlog append --help` lists.";

pub const SEARCH: &str = r#"A TIME without an offset is local, and may be seconds since 1970.

With --json, each hit is a line:
  {"app", "user", "session", "seq", "score", "snippet", "offset", "by_meaning",
   "event", "around"}"#;

pub const STATE: &str = "With --json, it prints one object, whose shared keys have their prefixes.";

pub const CONTEXT: &str = r#"The timeline says how many events the filter left out, and shows their bridge;
--keep 0 shows the events. A result without its call is always left out, since
models refuse it. The bar needs the size of the model's window, from
CONTEXT_WINDOW_CONFIG or CONTEXT_WINDOW_DEFAULT.

With --json:
  {"summaries", "events", "usage", "left_out", "bridge", "prompt"}"#;

pub const SENT: &str = r#"The command fails for a response that has no record of its request.

With --json:
  {"system", "tools", "messages"}"#;

pub const COMPACT: &str = r#"The default summarizer quotes excerpts, and needs no model. --force summarizes
all but the retained tail. --all prints the sessions that changed, and a failure
in one does not stop the others.

--summarizer runs `sh -c COMMAND` for each window. The command prints the summary,
and reads this on standard input:
  {"first_seq", "last_seq", "absorbs", "overlap", "events", "text"}
A failure or a refused answer changes nothing. The command runs in a process
group of its own, so it cannot prompt on the terminal. The whole group is killed
if the command fails or times out, or if longlog is stopped, as by Ctrl-C.

With --json, each session is a line:
  {"app", "user", "id", "summaries", "pruned_events", "stopped_history"}
or with --dry-run:
  {"app", "user", "id", "dry_run", "next"}"#;

pub const INVOCATIONS: &str = r#"With --json, each invocation is a line:
  {"app", "user", "session", "id", "status", "reason", "epoch", "first_seq",
   "updated_at"}"#;

pub const RESUME: &str = r#"In a directory a lease ends with its process, so a claimed invocation is listed
as interrupted again. Its epoch holds until the next claim.

With --json, it prints the fields of `longlog invocations`, and:
  {"claimed", "agents", "finished_agents", "completed_calls", "pending_calls",
   "events"}"#;

pub const ABANDON: &str = r#"This frees the events that the invocation kept from being pruned.

With --json:
  {"app", "user", "session", "id", "status"}"#;

pub const SESSIONS: &str = r#"With --json, each session is a line:
  {"app", "user", "id", "title", "labels", "created_at", "updated_at",
   "ttl_seconds", "last_seq", "covered_seq", "pruned_events", "payload_bytes",
   "unfinished_invocations", "keep_history"}"#;

pub const EDIT: &str = "With --json, it prints the session as `longlog sessions` does.";

pub const FORK: &str = "With --json, it prints the new session as `longlog sessions` does.";

pub const REWIND: &str = r#"The events stay in the log, and a marker is appended that undoes them.

With --json, it prints the marker:
  {"id", "seq", "rewinds_to"}"#;

pub const DELETE: &str = r#"The user's and the app's shared state stays.

With --json:
  {"app", "user", "id", "deleted"}"#;

pub const ERASE: &str = r#"Backups and exports keep the data. So do forks, unless you give --all.

With --json:
  {"app", "user", "id", "sessions"}
or with --all:
  {"app", "user", "sessions", "user_keys"}"#;

pub const REDACT: &str = r#"Forks, backups and exports keep the text. So do other events that repeat it,
unless you give --containing.

With --json:
  {"app", "user", "id", "events", "withdrew_summaries", "remaining_summaries",
   "other_places"}"#;

pub const EXPIRE: &str = r#"The exit status is 1 if it passed over a damaged session.

With --json:
  {"sessions", "abandoned", "spared", "damaged", "dry_run"}"#;

pub const IMPORT: &str = r#"The source is only read, and may be read-only. A database is read in one
transaction. A WAL database that nobody has open is read from a copy in TMPDIR,
so that no file appears beside it. What a killed import leaves is swept away when
a directory is next opened, and otherwise by a later `longlog expire`.

ADK's sessions:
- JSON may be in camelCase or snake_case, with its members in any order.
- Events are ordered by timestamp, and then by row for SqliteSessionService or
  by id for DatabaseSessionService.
- Each event's JSON is stored less the whitespace between tokens. Its casing, its
  numbers and its unknown fields survive.
- Timestamps in milliseconds, as ADK for Java writes them, become seconds, with a
  warning. The session keeps its lastUpdateTime until its next event.
- An event that the source repeats exactly is stored once, and each repeat is
  named on standard error. An id that is repeated with other content is an error.
- The state is the source's, not the sum of its deltas. A NaN in a database's
  state becomes null.
- Nothing is compacted. ADK's own summaries and rewinds stay events.
- A paused invocation has the tool's name as its reason.

Of an OpenAI SQLiteSession, a session without items is left out, and one with NaN
in an item is refused.

A session that nobody has written to since its import is replaced in one commit
by a source that continues its events, or by a later export of it. Events are
compared as text, so the same session in another casing is skipped.

An error names the line of an export, the event's number in ADK's JSON, or the
table and rowid in a database.

With --json, each session is a line:
  {"app", "user", "id", "outcome", "events", "reason"}"#;

pub const EXPORT: &str = r#"The format log:
Each line is a JSON object that begins with kind, app, user and session. Its other
members are the fields of a stored record, less those at their default value.
  session       A session's first line, with its title, labels, settings and format
  event         An event, with seq, id, author, timestamp, invocation_id, calls,
                results and usage
  summary, summary_part, invocation, checkpoint, state, initial_state, rewind,
  sent_text     One record of that kind, with its place in the store
  receipt, event_key, pins,
  unfinished    The store's own bookkeeping
  end           A session's last line, with the number of its records
  shared_state  A key of the app's or of a user's, with its value as JSON text

An event's payload is in "content" if it is JSON on one line, in "text" if it is
other text, and otherwise in "payload", in base64. "says" has the first 65,536
characters of the event as `longlog log` shows it, and "rewound" says whether a
rewind undid it. An import ignores those two, and makes a new incarnation.

The format adk:
It refuses a session that another framework wrote, or whose events have keys. The
summaries of pruned events come first, as ADK's own compaction events. An event
that did not come from ADK keeps its id, invocation, author, timestamp and scope.
- Content with a role, and parts of text, function calls and responses, stays
  that message.
- A string becomes a text part, other JSON a text part that holds it, and other
  bytes inline data.
- Calls and results beside such content become function calls and responses.
- A removed state key becomes null in stateDelta, since ADK has no removal.
- A rewind to an invocation becomes ADK's rewind marker. Any other becomes its
  state delta, and the session's undone events are then left out.

An export is JSON with or without --json."#;

pub const STATS: &str = r#"With --json:
  {"sessions", "payload_bytes", "disk_bytes", "embedded_events",
   "unembedded_events", "records", "largest"}"#;

pub const VACUUM: &str = r#"With --json:
  {"vacuumed"}"#;

pub const REINDEX: &str = r#"With --json, each session is a line:
  {"app", "user", "id", "reindexed"}"#;

pub const VERIFY: &str = r#"The exit status is 1 if anything is wrong.

With --json:
  {"sound", "sessions", "events", "records", "problems", "unlisted_problems"}"#;

pub const BACKUP: &str = r#"A backup to standard output prints nothing else there.

With --json:
  {"sessions", "events", "records", "bytes"}"#;

pub const RESTORE: &str = "It never overwrites a store. It verifies the new one, and reports as
`longlog verify` does.";

pub const COPY: &str = r#"It verifies the copy, and reports as `longlog verify` does.

With --salvage and --json:
  {"sessions", "events", "records", "losses"}"#;

pub const CHANGE_KEY: &str = r#"With --json:
  {"changed"}"#;

pub const REPAIR: &str = r#"With --json:
  {"commits_kept", "commits_lost", "damaged_files"}"#;

pub const MCP: &str =
    "With LONGLOG_EMBEDDER it also searches by meaning, and has the missing vectors made
and stored. Run `longlog reindex` first, so that its first search has them.";
