//! What an agent's loop gets from Rust: turns, background summaries and the recall tools.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use longlog::{
    Append, Call, Error, Event, Json, Options, Plan, PromptItem, RecallTool, Result, Seq, Session,
    Shape, Status, Step, Store, Summarizer, SummarizerError, Viewer,
};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    a_resumed_turn_repeats_no_finished_call_and_keeps_its_keys,
    a_completed_turn_gives_its_results_and_takes_only_retries,
    a_turns_keys_are_those_of_a_replay_also_where_an_id_is_used_again,
    a_providers_messages_make_a_turn_and_come_back_as_they_were,
    the_recall_tools_answer_a_model_and_explain_its_mistakes,
];

fn ask() -> Vec<Event> {
    vec![Event::text("user", "Buy the hat.").id("ask")]
}

fn a_resumed_turn_repeats_no_finished_call_and_keeps_its_keys(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let mut runs = Vec::new();
    for is_last in [false, true] {
        let turn = session.turn("t");
        turn.open(ask())?;
        assert_eq!((turn.status(), turn.replay().is_some()), (Some(Status::Running), is_last));
        assert_refused!(session.turn("t").open(ask()), Error::InvocationStatus { .. });
        for tool in ["price", "pay"] {
            let outcome = turn.call(tool, tool, Json::null(), |key| {
                runs.push((tool, key.to_owned()));
                if tool == "pay" && !is_last { Err(Error::Closed) } else { Ok(7.into()) }
            });
            assert_eq!(outcome.is_ok(), tool == "price" || is_last);
        }
    }
    assert_eq!(Vec::from_iter(runs.iter().map(|run| run.0)), ["price", "pay", "pay"]);
    assert!(runs[1].1 == runs[2].1 && runs[0].1 != runs[1].1);
    assert_eq!(
        (stored(&session)?, session.replay("t")?.invocation.status),
        (vec![1], Status::Interrupted)
    );
    Ok(())
}

fn a_completed_turn_gives_its_results_and_takes_only_retries(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    for _ in 0..2 {
        let turn = session.turn("t");
        turn.open(ask())?;
        let is_new = turn.status() == Some(Status::Running);
        assert_eq!(
            turn.call("c", "price", Json::null(), |_| Ok::<_, Error>(is_new.into()))?,
            true.into()
        );
        turn.append(say("done"))?;
        assert_eq!(turn.reply().as_deref(), Some("done"));
        turn.end(Step::Completed)?;
        assert_refused!(turn.append(say("more")), Error::Invalid { .. });
    }
    assert_eq!(stored(&session)?, [1, 2]);
    Ok(())
}

fn a_turns_keys_are_those_of_a_replay_also_where_an_id_is_used_again(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let turn = session.turn("t");
    let started =
        || Step::CallStarted { call: "c".into(), tool: "pay".into(), arguments: Json::null() };
    let finished = || Step::CallFinished { call: "c".into(), result: Json::null() };
    let mut keys = std::collections::HashSet::new();
    for append in [
        Append::new().step(started()),
        Append::new().step(finished()).step(started()),
        Append::new().step(finished()).event(say("a")).step(started()).event(say("b")),
    ] {
        turn.append(append)?;
        assert_eq!(turn.pending_calls(), session.replay("t")?.pending_calls);
        assert!(keys.insert(turn.pending_calls().remove(0).idempotency_key));
    }
    // The caller's own answer to a long-running call only says that the work has begun.
    turn.add(vec![
        say("asks").call(Call::new("w", "approve").long_running()),
        say("waits").result("w"),
    ])?;
    assert!(turn.pending_call("w").is_some());
    turn.add(vec![Event::text("user", "Yes").result("w")])?;
    assert_eq!(turn.result("w"), Some("Yes".into()));
    Ok(())
}

fn a_providers_messages_make_a_turn_and_come_back_as_they_were(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let (turn, shape, mut tools) =
        (session.turn("t"), "openai".parse::<Shape>()?, Default::default());
    let id = "signed".repeat(2000);
    let call = json!({"id": id, "type": "function", "function": {"name": "stock", "arguments": "{\"n\":1}"}});
    let messages = [
        json!({"role": "user", "content": "How many?"}),
        json!({"role": "assistant", "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": id, "content": "3"}),
    ];
    let response = json!({"choices": [{"message": messages[1]}], "usage": {"prompt_tokens": -1}});
    turn.open(shape.events(&[&messages[0].to_string()], &mut tools)?)?;
    turn.add(shape.events(&[&response.to_string()], &mut tools)?)?;
    assert_eq!(turn.pending_calls()[0].arguments, json(r#"{"n":1}"#));
    turn.add(shape.events(&[&messages[2].to_string()], &mut tools)?)?;
    assert_eq!((turn.pending_calls(), turn.reply()), (vec![], None));
    let sent = shape.request(&turn.prompt()?.items);
    assert_eq!(
        Vec::from_iter(sent.into_iter().map(|it| it.json)),
        messages.map(|it| it.to_string())
    );
    Ok(())
}

fn the_recall_tools_answer_a_model_and_explain_its_mistakes(site: Site) -> Result<()> {
    let (_store, session) = start_keeping(&site)?;
    session.append(vec![Event::text("user", "The gate code is 7391."), say("Noted.")])?;
    let ask =
        |tool, arguments| session.recall(Viewer::default(), tool, arguments)?.decode::<Value>();
    let [search, read] = [0, 1].map(|at| RecallTool::ALL[at].name);
    assert_eq!(ask(search, r#"{"query": "gate"}"#)?["hits"][0]["seq"], 1);
    assert_eq!(ask(read, r#"{"first_seq": "2", "last_seq": 2.0}"#)?["events"][0]["text"], "Noted.");
    for (tool, arguments, words) in [
        (search, "nonsense", "query is missing"),
        (read, r#"{"first_seq": "x", "last_seq": 1}"#, "first_seq must be a whole number"),
        (read, r#"{"first_seq": 2, "last_seq": 1}"#, "must not be greater"),
    ] {
        assert!(
            ask(tool, arguments)?["error"].as_str().is_some_and(|it| it.contains(words)),
            "{arguments}"
        );
    }
    Ok(())
}

fn eventually(mut is_so: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_so()? {
        assert!(Instant::now() < deadline, "it never came about");
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

#[test]
fn a_turn_renews_its_lease_until_it_is_dropped() -> Result<()> {
    let mut site = Site::new(crate::support::Backend::Memory);
    site.options.lease = Duration::from_millis(30);
    let (_store, session) = start(&site)?;
    let (turn, status) = (session.turn("t"), || session.replay("t").map(|it| it.invocation.status));
    turn.open(ask())?;
    for _ in 0..3 {
        // By the store's clock the lease has run out, and only a renewal brings it back.
        site.clock.advance(LEASE);
        eventually(|| Ok(status()? == Status::Running))?;
    }
    drop(turn);
    eventually(|| Ok(status()? == Status::Interrupted))
}

/// Answers each time that it is told to.
struct Held(Mutex<Receiver<()>>);

impl Summarizer for Held {
    fn summarize(&self, _: &Plan) -> Result<String, SummarizerError> {
        self.0.lock().expect("no test panics under it").recv()?;
        Ok("In short.".to_owned())
    }
}

fn held() -> (Sender<()>, Arc<Held>) {
    let (go_on, waiting) = channel();
    (go_on, Arc::new(Held(Mutex::new(waiting))))
}

fn after_eight_turns(store: &Store) -> Result<Session> {
    let session = store.session_or_create(KEY)?;
    (1..=8).try_for_each(|number| session.append(turn(number)).map(drop))?;
    Ok(session)
}

#[test]
fn at_the_defaults_no_turn_waits_for_a_summary() -> Result<()> {
    let (session, (go_on, summarizer)) = (after_eight_turns(&Store::open("memory:")?)?, held());
    session.compact_after_turn(summarizer.clone());
    session.compact_after_turn(summarizer);
    assert_eq!(session.info()?.covered_seq, Seq(0));
    go_on.send(()).expect("the worker waits");
    eventually(|| Ok(session.info()?.covered_seq == Seq(12)))?;
    let text = format!("{}In short.", session.context()?.summaries[0].heading());
    assert!(text.starts_with("[Summary of positions 1 to 12] ["), "{text}");
    assert_eq!(session.prompt_for("")?.items[0], PromptItem::Summary { text });
    Ok(())
}

#[test]
fn without_background_the_summary_is_there_when_the_call_returns() -> Result<()> {
    let mut options = Options::default();
    options.background = false;
    let session = after_eight_turns(&Store::open_with("memory:", options)?)?;
    session.compact_after_turn(Arc::new(listing));
    assert_eq!(session.info()?.covered_seq, Seq(12));
    Ok(())
}

#[test]
fn a_program_that_ends_before_its_summary_waits_for_the_next_one() -> Result<()> {
    let (home, (_never, summarizer)) = (tempfile::tempdir().expect("a directory"), held());
    after_eight_turns(&Store::open(home.path())?)?.compact_after_turn(summarizer);

    // The worker is still waiting, and keeps the directory from nobody.
    let session = Store::open(home.path())?.session(KEY)?;
    let caller = std::thread::current().id();
    session.compact_after_turn(Arc::new(move |_: &Plan| {
        Ok((std::thread::current().id() == caller).to_string())
    }));
    assert_eq!(session.context()?.summaries[0].text, "true");
    Ok(())
}

#[test]
fn a_history_of_several_pages_is_never_a_mix_of_two() -> Result<()> {
    let session = Store::open("memory:")?.session_or_create(KEY)?;
    let replace = |letter: &str| {
        let mut marker = Event::default();
        marker.rewind = (session.info()?.last_seq > Seq(0)).then(|| Seq(1).into());
        let pages =
            (0..3).map(|_| Event::text("user", &letter.repeat(longlog::limits::PAGE_MAX_BYTES)));
        session.append(Append::from_iter([marker].into_iter().chain(pages))).map(drop)
    };
    replace("a")?;
    std::thread::scope(|threads| {
        let writer =
            threads.spawn(|| ["b", "c", "d", "e", "f", "g"].into_iter().try_for_each(replace));
        while !writer.is_finished() {
            let seqs = Vec::from_iter(
                session.history("openai".parse()?, None)?.messages.iter().map(|it| it.seq.0),
            );
            assert!(seqs.len() == 3 && seqs[0] + 2 == seqs[2], "{seqs:?}");
        }
        writer.join().expect("the writer does not panic")
    })
}
