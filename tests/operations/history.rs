//! A small history that leaves nearly every kind of record, and a way to compare stores.

use std::fmt::Write;
use std::time::{Duration, UNIX_EPOCH};

use longlog::{
    Append, Call, CallResult, CompactionPolicy, Edit, Event, ExtractiveSummarizer, InvocationQuery,
    Json, Lease, LoggedEvent, NewSession, Publication, Read, Redaction, Request, Result, Search,
    Seq, Session, SessionQuery, StateDelta, Step, Store, TokenUsage,
};

/// Compacted and pruned, with a paused invocation.
pub const PRUNED: (&str, &str, &str) = ("shop", "ada", "order");
/// Compacted with its history kept, and rewound.
pub const KEPT: (&str, &str, &str) = ("shop", "ada", "audit");

pub fn write(store: &Store) -> Result<()> {
    let details =
        Edit::default().title("A kettle").label("tier", "gold").ttl(Duration::from_secs(1 << 30));
    let state = StateDelta::new().set("cart", json("[]")).set("app:currency", json(r#""EUR""#));
    let pruned =
        store.create_session(PRUNED, NewSession::default().state(state).details(details))?;
    let ask =
        Event::text("agent", "May I?").id("ask").call(Call::new("c1", "approve").long_running());
    let lease = pruned.begin("checkout")?;
    pruned.append(
        Append::under(&lease)
            .step(Step::AgentSaved { agent: "cashier".into(), state: json(r#"{"step":2}"#) })
            .step(Step::AgentFinished { agent: "greeter".into() })
            .step(Step::CallStarted {
                call: "c0".into(),
                tool: "price".into(),
                arguments: json("{}"),
            })
            .step(Step::CallFinished { call: "c0".into(), result: json("19.90") })
            .event(ask.anchor("router").usage(TokenUsage::new(120, 8).model("small")))
            .step(Step::CallStarted {
                call: "c1".into(),
                tool: "approve".into(),
                arguments: json("[1]"),
            })
            .event(Event::text("agent", "Asked.").id("asked").result(CallResult::interim("c1")))
            .event(Event::new("image/png", vec![0, 255, 1]).id("scan").scope("c1"))
            .step(Step::Paused { reason: "approval".into() }),
    )?;
    converse(&pruned)?;
    pruned.append(
        Event::text("user", "Tschüß").id("last").set("user:name", json(r#""Ada""#)).remove("cart"),
    )?;

    let kept = store.create_session(KEPT, NewSession::default().keep_history(true))?;
    converse(&kept)?;
    kept.rewind(Seq(8))?;
    for (id, end) in [
        ("won", Step::Completed),
        ("lost", Step::Failed { reason: "quota".into() }),
        ("left", Step::Paused { reason: "input".into() }),
    ] {
        kept.append(
            Append::under(&kept.begin(id)?).event(Event::text("agent", id).id(id)).step(end),
        )?;
    }
    kept.release(&kept.resume("left")?.0)?;
    kept.abandon("left")?;
    kept.fork("branch", Some(Seq(6).into()))?;

    let draft = store.draft_session(("mail", "grace", "imported"), NewSession::default())?;
    draft
        .append(Event::text("user", "From before.").id("old").timestamp(1.5).set("n", json("1")))?;
    let mut publication = Publication::default();
    (publication.source, publication.state) =
        (Some("old.json".into()), Some([("n".into(), json("2"))].into()));
    draft.publish(&publication).map(drop)
}

const RECALLED: (&str, &str, &str) = ("shop", "ada", "recalled");
const VERBATIM: (&str, &str, &str) = ("shop", "ada", "verbatim");

/// What format 1 could not hold.
pub fn write_format_2(store: &Store) -> Result<()> {
    let session = store.session_or_create(RECALLED)?;
    session.append(Event::text("user", "Answer in Welsh.").id("rule").standing("language"))?;
    converse(&session)?;
    session.edit(&Edit::default().keep_history())?;
    session.append(Event::text("user", "The safe is by the stairs.").id("safe"))?;
    let secret = session.append(Event::text("user", "It opens with 4711.").id("code"))?.last_seq;
    session.redact(&Redaction::of([secret]))?;
    session.reindex()?;

    let mut new = NewSession::default();
    new.verbatim = true;
    let filed = ["b", "a", "b"].map(|key| Event::text("agent", key).key(key));
    let append = filed.into_iter().fold(Append::under(&Lease::shared("run")), Append::event);
    store.create_session(VERBATIM, new)?.append(append.step(Step::Completed)).map(drop)
}

/// What [`describe`] leaves out of that.
pub fn assert_has_format_2(store: &Store) -> Result<()> {
    let session = store.session(RECALLED)?;
    let (info, prompt) = (session.info()?, format!("{:?}", session.prompt()?.items));
    assert_eq!((info.kept_from, info.redactions), (Some(Seq(12)), 1));
    assert!(
        prompt.contains("standing: [\"language\"]") && prompt.contains("redacted: true"),
        "{prompt}"
    );
    assert_eq!(session.search(&Search::new("stair"))?[0].event.id, "safe");

    let session = store.session(VERBATIM)?;
    let filed = session.read(&Read::keys(""))?;
    assert_eq!(Vec::from_iter(filed.events.iter().map(|event| event.seq.0)), [2, 3]);
    assert!(filed.session.verbatim);
    Ok(())
}

const SENT: (&str, &str, &str) = ("shop", "ada", "sent");
const EMBEDDED: (&str, &str, &str) = ("shop", "ada", "embedded");

/// A stored policy, vectors, and responses whose requests had a summary, a shortened result and a note.
pub fn write_format_3(store: &Store) -> Result<()> {
    let mut options = store.options().clone();
    (options.max_prompt_tokens, options.keep_history) = (Some(1200), true);
    let session = store.with_options(options)?.session_or_create(SENT)?;
    converse(&session)?;
    let (turn, mut request) = (session.turn("reading"), Request::new("openai".parse()?));
    request.system = Some("Be brief.".into());
    turn.open(vec![Event::text("user", "Read.").id("read")])?;
    for id in ["a", "b", "c"] {
        turn.prepare(&request)?;
        turn.add(vec![Event::text("agent", id).id(id).call(id)])?;
        turn.add(vec![Event::text("tool", &"page ".repeat(2000)).id(id.repeat(2)).result(id)])?;
    }
    turn.end(Step::Completed)?;

    let session = embedding(store)?.session_or_create(EMBEDDED)?;
    let said =
        |n| Event::text("user", if n == 7 { "Peanuts." } else { "A Volvo." }).id(format!("e{n}"));
    session.append((1..=70).map(said).collect::<Append>())?;
    session.reindex()
}

pub fn embedding(store: &Store) -> Result<Store> {
    let mut options = store.options().clone();
    options.embedder = Some(crate::topics::by_topic());
    store.with_options(options)
}

/// A record has the checksum of its request, so this fails if that is rebuilt in other words.
pub fn assert_has_format_3(store: &Store) -> Result<()> {
    let session = store.session(SENT)?;
    let sent = format!("{:?}", session.sent(Seq(18))?);
    assert!(["Be brief.", "Turn 3.", "Shortened"].iter().all(|it| sent.contains(it)), "{sent}");
    assert_eq!(session.options()?.max_prompt_tokens, Some(1200));
    assert_eq!(embedding(store)?.session(EMBEDDED)?.search(&Search::new("food"))?[0].seq, Seq(7));
    Ok(())
}

/// Twelve turns, compacted as they go, so that a later summary absorbs earlier ones.
fn converse(session: &Session) -> Result<()> {
    let mut policy = CompactionPolicy::default();
    (policy.compaction_interval, policy.event_retention_size, policy.max_summaries) = (3, 2, 2);
    for turn in 0..12 {
        session.append(turn_event(turn))?;
        session.compact_with(&policy, &ExtractiveSummarizer)?;
    }
    Ok(())
}

pub fn turn_event(turn: u32) -> Event {
    let event = Event::text("user", &format!("Turn {turn}.")).id(format!("e{turn}"));
    event.invocation(format!("t{turn}")).set("turn", json(&format!(r#""turn-{turn}""#)))
}

fn json(text: &str) -> Json {
    Json::parse(text).unwrap()
}

/// All that a reader can learn, as text. Fields are named one by one, so that a release which
/// adds one still gives the same text for an old store.
pub fn describe(store: &Store) -> String {
    let mut text = String::new();
    macro_rules! line {
        ($name:literal, $($value:expr),+) => {
            writeln!(text, "{} {:?}", $name, ($(&$value,)+)).unwrap()
        };
    }
    for info in store.sessions(SessionQuery::default()).map(Result::unwrap) {
        let session = store.session(&info.key).unwrap();
        let times =
            [info.created_at, info.updated_at].map(|time| time.duration_since(UNIX_EPOCH).unwrap());
        let source = info.imported.map(|imported| (imported.source, imported.changed));
        line!(
            "session",
            info.key.to_string(),
            info.incarnation.0,
            times,
            info.title,
            info.labels,
            info.ttl,
            source
        );
        line!(
            "  log",
            info.last_seq.0,
            info.covered_seq.0,
            info.unbroken_from.0,
            info.payload_bytes,
            info.keep_history
        );
        line!("  state", session.state().unwrap());
        let mut stored = Read::all();
        stored.skip_pruned = true;
        for event in session.events(stored) {
            line!("  event", outline(&event.unwrap()));
        }
        let context = session.context_keeping(0).unwrap();
        line!("  context", Vec::from_iter(context.events.iter().map(|event| event.seq.0)));
        for summary in context.summaries {
            let overlap =
                Vec::from_iter(summary.overlap.iter().map(|event| (event.seq.0, &event.payload)));
            line!(
                "  summary",
                summary.first_seq.0,
                summary.last_seq.0,
                summary.text,
                overlap,
                summary.state
            );
        }
        for run in
            store.invocations(InvocationQuery::default().session(&info.key)).map(Result::unwrap)
        {
            line!("  invocation", run.id, run.status.to_string(), run.epoch.0, run.reason);
            let replay = session.replay(&run.id).unwrap();
            let done = Vec::from_iter(
                replay.completed_calls.iter().map(|call| (&call.id, &call.tool, &call.result)),
            );
            let pending = Vec::from_iter(
                replay.pending_calls.iter().map(|call| (&call.arguments, &call.idempotency_key)),
            );
            line!(
                "    replay",
                replay.agents,
                replay.finished_agents,
                replay.events.len(),
                done,
                pending
            );
        }
    }
    let gold = store.sessions(SessionQuery::app("shop").user("ada").label("tier", "gold"));
    line!("gold", Vec::from_iter(gold.map(|info| info.unwrap().key.id)));
    line!(
        "unfinished",
        Vec::from_iter(store.invocations(InvocationQuery::unfinished()).map(|run| run.unwrap().id))
    );
    text
}

fn outline(event: &LoggedEvent) -> impl std::fmt::Debug {
    let calls =
        Vec::from_iter(event.calls.iter().map(|call| (&call.id, &call.name, call.long_running)));
    let results = Vec::from_iter(event.results.iter().map(|result| (&result.id, result.interim)));
    let usage =
        event.usage.as_ref().map(|usage| (usage.input_tokens, usage.output_tokens, &usage.model));
    (
        (event.seq.0, &event.id, &event.invocation_id, &event.author, event.timestamp),
        (&event.content_type, &event.payload, Vec::from_iter(event.state_delta.iter())),
        (calls, results, usage, &event.scope, &event.anchors),
        (event.rewound, event.rewinds_to.map(|seq| seq.0)),
    )
}
