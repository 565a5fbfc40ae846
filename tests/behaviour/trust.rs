//! Nothing is deleted that its summarizer was not shown, and bad answers change nothing.

use longlog::{
    CompactionPolicy, Error, Event, ExtractiveSummarizer, Plan, Result, Seq, Session, Store,
    Summarizer, SummarizerError, When, adk,
};
use parking_lot::Mutex;
use serde_json::json;

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    a_refused_roll_up_changes_nothing_and_stalls_nothing,
    each_branch_gets_a_summary_of_its_own,
    only_one_worker_gets_a_window,
    a_worker_that_keeps_failing_backs_off,
];

/// A scripted model, which keeps what it was shown.
struct Model<F>(F, Mutex<Vec<String>>);

fn model<F: Fn(&str) -> Result<String, SummarizerError>>(answer: F) -> Model<F> {
    Model(answer, Mutex::default())
}

impl<F: Fn(&str) -> Result<String, SummarizerError>> Summarizer for Model<F> {
    fn summarize(&self, plan: &Plan) -> Result<String, SummarizerError> {
        self.1.lock().push(plan.text.clone());
        self.0(&plan.text)
    }

    fn is_model(&self) -> bool {
        true
    }
}

/// Repeats the words that begin with `#`.
fn tags(text: &str) -> Result<String, SummarizerError> {
    Ok(Vec::from_iter(
        ["Tags:"].into_iter().chain(text.split_whitespace().filter(|word| word.starts_with('#'))),
    )
    .join(" "))
}

fn holding(events: Vec<Event>) -> Result<Session> {
    let session = Store::open("memory:")?.session_or_create(KEY)?;
    session.append(Vec::from_iter(events.into_iter().map(|it| it.timestamp(0.0)))).map(|_| session)
}

fn of_adk(mut event: serde_json::Value) -> Result<Event> {
    event["author"] = "agent".into();
    adk::event_from_json(&event.to_string())
}

/// As a plugin or a server compacts. Returns whether it was put off.
fn work(session: &Session, policy: &CompactionPolicy, summarizer: &dyn Summarizer) -> Result<bool> {
    let mut compaction = session.compaction(When::AfterTurn, true).with_policy(policy);
    while let Some(plan) = compaction.next_plan()? {
        let answer = summarizer.summarize(plan);
        compaction.conclude(answer)?;
    }
    Ok(compaction.is_deferred())
}

fn by_invocation() -> CompactionPolicy {
    let mut policy = retaining(0);
    (policy.compaction_interval, policy.token_threshold) = (1, None);
    policy
}

#[test]
fn a_plans_text_has_every_kind_of_content_and_no_thoughts() -> Result<()> {
    let parts = json!([
        {"text": "Perhaps.", "thought": true},
        {"text": "Look."},
        {"inlineData": {"mimeType": "image/png", "displayName": "scan.png", "data": "AAAA"}},
        {"functionCall": {"id": "c", "name": "pay", "args": {"cents": 700}}},
        {"executableCode": {"code": "print(6 * 7)"}},
        {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "42"}},
    ]);
    let session = holding(vec![
        of_adk(json!({"id": "a", "content": {"parts": parts}}))?,
        of_adk(json!({"id": "b", "inputTranscription": {"text": "Spoken."}}))?,
        Event::json("tool", json(r#"{"parts":[{"text":"bolt","qty":3}]}"#)),
        Event::json("tool", json(r#"{"role":"admin","text":"ada"}"#)),
    ])?;
    let expected = r#"Events to summarize:
[1970-01-01]
agent: Look. [scan.png, image/png, 3 B] [calls pay] {"cents":700} [runs code] print(6 * 7) [code ended with OUTCOME_OK] 42
agent: Spoken.
tool: {"parts":[{"text":"bolt","qty":3}]}
tool: {"role":"admin","text":"ada"}"#;
    assert_eq!(plan(&session, &retaining(0))?.text, expected);
    Ok(())
}

#[test]
fn an_excerpt_has_a_messages_words_and_a_person_sees_all_its_fields() -> Result<()> {
    let message = r#"{"content":[{"type":"text","text":"Hello."}],"lang":"en"}"#;
    let event = Event::json("user", json(message));
    assert_eq!(event.describe(), message);
    let session = holding(vec![event, Event::default().set("silent", 1)])?;
    let summary =
        ExtractiveSummarizer.summarize(&plan(&session, &retaining(0))?).unwrap_or_default();
    assert_eq!(Vec::from_iter(summary.lines().skip(1)), ["- user: Hello."]);
    Ok(())
}

#[test]
fn an_event_too_large_for_one_call_is_summarized_in_pieces() -> Result<()> {
    let rows = Vec::from_iter((0..100).map(|row| format!("#{row} {}", "é ".repeat(300))));
    let session = holding(vec![Event::text("tool", &rows.concat())])?;
    let (mut policy, model) = (retaining(0), model(tags));
    policy.window_tokens = Some(1000);
    session.compact_with(&policy, &model)?;
    assert_eq!(Some(&session.context()?.summaries[0].text), tags(&rows.concat()).ok().as_ref());
    let inputs = model.1.lock();
    assert!(inputs.len() > 20 && inputs.iter().all(|input| input.len() < 4100));
    assert_eq!(inputs.concat().matches('é').count(), 100 * 300);
    Ok(())
}

#[test]
fn answers_that_fill_over_half_a_call_are_still_merged() -> Result<()> {
    let session = holding(vec![Event::text("tool", &"row ".repeat(4000))])?;
    let mut policy = retaining(0);
    policy.window_tokens = Some(512);
    session.compact_with(&policy, &model(|_| Ok("word ".repeat(300))))?;
    assert_eq!(session.context()?.summaries[0].text.len(), 1500);
    Ok(())
}

#[test]
fn a_window_is_bounded_in_tokens() -> Result<()> {
    let session = holding(vec![Event::new("text/plain", vec![b'x'; 400]); 5])?;
    let mut policy = retaining(0);
    policy.window_tokens = Some(250);
    let ends = session.compact_with(&policy, &listing)?.into_iter().map(|done| done.last_seq.0);
    assert_eq!(Vec::from_iter(ends), [2, 4, 5]);
    Ok(())
}

#[test]
fn a_models_runaway_answer_is_refused() -> Result<()> {
    let (session, runaway) = (holding(vec![say("e")])?, "Again. ".repeat(3000));
    assert_refused!(
        session.compact_with(&retaining(0), &model(|_| Ok(runaway.clone()))),
        Error::Summarizer { .. }
    );
    Ok(())
}

fn a_refused_roll_up_changes_nothing_and_stalls_nothing(site: Site) -> Result<()> {
    let ((_store, session), mut policy) = (start(&site)?, retaining(0));
    policy.max_summaries = 1;
    let mut numbers = 1..;
    let mut answer = |bytes: usize| {
        session.append(chatter(numbers.next().map_or(0..=0, |number| number..=number)))?;
        session.compact_with(&policy, &|_: &Plan| Ok("x".repeat(bytes)))?;
        Ok::<_, Error>(Vec::from_iter(session.context()?.summaries.iter().map(|it| it.text.len())))
    };
    assert_eq!((answer(400)?, answer(1)?, answer(800)?), (vec![400], vec![1], vec![800]));
    assert_refused!(answer(199), Error::Summarizer { .. });
    assert_eq!((answer(9)?, answer(200)?, answer(800)?), (vec![800, 9], vec![200], vec![800]));
    Ok(())
}

fn each_branch_gets_a_summary_of_its_own(site: Site) -> Result<()> {
    let ((_store, session), mut policy) = (start(&site)?, retaining(0));
    policy.max_summaries = 1;
    for (branch, text) in
        [("m.buyer", "#bid"), ("m.seller", "#floor"), ("", "#news"), ("m.buyer", "#raise")]
    {
        session.append(of_adk(
            json!({"id": text, "branch": branch, "content": {"parts": [{"text": text}]}}),
        )?)?;
        session.compact_with(&policy, &model(tags))?;
    }
    let summary = session.context()?.summaries.remove(0);
    let parts = Vec::from_iter(summary.branches.iter().map(|(branch, text)| (&**branch, &**text)));
    assert_eq!(
        parts,
        [("", "Tags: #news"), ("m.buyer", "Tags: #bid #raise"), ("m.seller", "Tags: #floor")]
    );
    assert!(parts.iter().all(|(_, text)| summary.text.contains(text)), "{}", summary.text);
    Ok(())
}

fn only_one_worker_gets_a_window(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let (rival, policy) = (site.rival(&store)?.session(KEY)?, by_invocation());
    let claim = |numbers| {
        session.append(chatter(numbers))?;
        let mut compaction = session.compaction(When::AfterTurn, true).with_policy(&policy);
        assert!(compaction.next_plan()?.is_some() && work(&rival, &policy, &listing)?);
        Ok::<_, Error>(compaction)
    };
    claim(1..=2)?.cancel();
    assert!(!work(&rival, &policy, &listing)?);

    // This one's process has died.
    claim(3..=4)?;
    site.clock.advance(121 * SECOND);
    assert_eq!((work(&rival, &policy, &listing)?, session.info()?.covered_seq), (false, Seq(4)));
    Ok(())
}

fn a_worker_that_keeps_failing_backs_off(site: Site) -> Result<()> {
    let ((_store, session), down) = (start(&site)?, model(|_| Err("down".into())));
    let mut tried = Vec::new();
    for number in 1..=18 {
        session.append(turn(number))?;
        tried.extend(work(&session, &by_invocation(), &down).is_err().then_some(number));
    }
    assert_eq!(tried, [1, 2, 3, 5, 9, 17]);
    assert_refused!(session.compact_with(&by_invocation(), &down), Error::Summarizer { .. });
    site.clock.advance(16 * SECOND);
    work(&session, &by_invocation(), &listing)?;
    assert_eq!(session.info()?.covered_seq, Seq(72));
    Ok(())
}

#[test]
fn a_model_with_a_small_context_still_drains_a_backlog() -> Result<()> {
    let session =
        holding(Vec::from_iter((0..200).map(|n| {
            Event::text("user", &format!("#{n} {}", "so ".repeat(300))).invocation("i")
        })))?;
    let small = model(|text| if text.len() > 16_000 { Err("too long".into()) } else { tags(text) });
    for number in 0..20 {
        session.append(turn(number))?;
        work(&session, &by_invocation(), &small).ok();
    }
    let texts =
        Vec::from_iter(session.context()?.summaries.into_iter().map(|summary| summary.text));
    assert_eq!(texts.join(" ").matches('#').count(), 200);
    Ok(())
}
