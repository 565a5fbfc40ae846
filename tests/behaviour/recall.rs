//! What the recall tools tell a model: times, corrections, offsets, and the user's other sessions.

use longlog::{Append, Event, Options, Redaction, Result, Search, Seq, Session, Store, Viewer};
use serde_json::{Value, json};

use crate::fixtures::{KEY, assert_sound, listing, retaining, say, tell};
use crate::support::{Site, on_every_backend};

on_every_backend![
    the_tools_reach_the_users_other_sessions_and_nobody_elses,
    what_a_session_hides_stays_hidden_from_the_others,
    a_period_can_be_listed_and_searched,
    an_operator_searches_an_app_or_the_store,
];

const ADK: &str = "application/vnd.google.adk.event+json";
const DAY: f64 = 86_400.0;
/// The start of 2025-03-04.
const TUESDAY: f64 = 1_741_046_400.0;

fn ask(session: &Session, tool: &str, arguments: Value) -> Result<Value> {
    session.recall(Viewer::default(), tool, &arguments.to_string())?.decode()
}

fn hits(session: &Session, arguments: Value, field: &str) -> Result<Value> {
    let answer = ask(session, "search_history", arguments)?;
    let hits = answer["hits"].as_array().unwrap_or_else(|| panic!("{answer}"));
    Ok(hits.iter().map(|hit| hit[field].clone()).collect())
}

fn read(session: &Session, id: &str) -> Result<Value> {
    ask(session, "read_history", json!({"first_seq": 1, "last_seq": 9, "session": id}))
}

/// A store whose sessions have recall, with or without the user's other sessions.
fn recalling(store: &Store, across_sessions: bool) -> Result<Store> {
    let mut options = Options::default();
    options.recall_across_sessions = across_sessions;
    store.with_options(options)
}

fn the_tools_reach_the_users_other_sessions_and_nobody_elses(site: Site) -> Result<()> {
    let store = site.open()?;
    let (closed, open) = (recalling(&store, false)?, recalling(&store, true)?);
    for key in
        [("shop", "ann", "a"), ("shop", "bob", "b"), ("mail", "ann", "c"), ("shop", "default", "d")]
    {
        tell(&closed.session_or_create(key)?, &[&format!("walrus of {}", key.2)])?;
    }
    let session = open.session_or_create(KEY)?;
    tell(&session, &["A walrus here."])?;
    assert_eq!(hits(&session, json!({"query": "walrus"}), "session")?, json!([null, "a"]));
    assert_eq!(read(&session, "a")?["events"][0]["text"], "walrus of a");
    let nothing = read(&session, "never made")?;
    assert!(nothing["error"].is_string());
    assert_eq!([read(&session, "b")?, read(&session, "c")?], [nothing.clone(), nothing.clone()]);

    let by_default = closed.session_or_create(("shop", "ann", "plain"))?;
    let of_anyone = open.session_or_create(("shop", "default", "somebody's"))?;
    for (session, other) in [(by_default, "a"), (of_anyone, "d")] {
        assert_eq!(hits(&session, json!({"query": "walrus"}), "seq")?, json!([]));
        assert_eq!(read(&session, other)?, nothing);
    }
    Ok(())
}

fn what_a_session_hides_stays_hidden_from_the_others(site: Site) -> Result<()> {
    let store = site.open()?;
    let (open, mut options) = (recalling(&store, true)?, Options::default());
    options.recall = false;
    tell(&store.with_options(options)?.session_or_create(("shop", "ann", "off"))?, &["walrus 1"])?;
    let other = open.session_or_create(("shop", "ann", "other"))?;
    other.append(vec![
        say("walrus 2"),
        Event::new(ADK, r#"{"branch":"root.sibling","content":{"parts":[{"text":"walrus 3"}]}}"#),
        say("walrus 4").scope("task"),
        say("walrus 5"),
        say("walrus 6"),
    ])?;
    other.rewind(Seq(5))?;

    let session = open.session_or_create(KEY)?;
    let viewer = || Viewer { branch: Some("root.own".into()), scope: None };
    let calls = [
        ("search_history", json!({"query": "walrus"})),
        ("search_history", json!({"query": "", "since": "1970-01-01"})),
        ("read_history", json!({"first_seq": 1, "last_seq": 9, "session": "other"})),
    ];
    let shown =
        |text: String| Vec::from_iter((1..=6).filter(|n| text.contains(&format!("walrus {n}"))));
    for (tool, arguments) in calls.map(|(tool, arguments)| (tool, arguments.to_string())) {
        assert_eq!(shown(session.recall(viewer(), tool, &arguments)?.to_string()), [2, 5]);
        for (passed, expected) in [(vec![("other".to_owned(), Seq(3))], &[2][..]), (vec![], &[])] {
            let answer =
                session.recall_within(passed.into_iter().collect(), viewer(), tool, &arguments)?;
            assert_eq!(shown(answer.to_string()), expected);
        }
    }
    assert!(read(&session, "off")?["error"].is_string());
    Ok(())
}

fn a_period_can_be_listed_and_searched(site: Site) -> Result<()> {
    let session = recalling(&site.open()?, false)?.session_or_create(KEY)?;
    let at = |n: u32| TUESDAY + f64::from(n) * DAY / 4.0 - 10.0 * DAY;
    session.append(
        (0..100).map(|n| say(&format!("errand {n}")).timestamp(at(n))).collect::<Append>(),
    )?;
    for _ in 0..2 {
        let seqs = |arguments| hits(&session, arguments, "seq");
        let tuesday = json!({"query": "", "since": "2025-03-04", "until": "2025-03-05"});
        assert_eq!(seqs(tuesday.clone())?, json!([41, 42, 43, 44]));
        assert_eq!(hits(&session, tuesday, "time")?[1], "2025-03-04T06:00:00Z");
        assert_eq!(
            seqs(json!({"since": "2025-03-18T13:00+01:00", "until": "9999-12-31"}))?,
            json!([99, 100])
        );
        assert_eq!(seqs(json!({"until": "2025-02-22 12:00"}))?, json!([2, 1]));
        let noon =
            json!({"query": "errand", "since": "2025-03-04T12:00", "until": "2025-03-04T13:00"});
        assert_eq!(seqs(noon)?, json!([43]));
        session.reindex()?;
    }
    let read = ask(&session, "read_history", json!({"first_seq": 41, "last_seq": 41}))?;
    assert_eq!(read["events"][0]["time"], "2025-03-04T00:00:00Z");
    for wrong in
        [json!({"since": "Tuesday"}), json!({"since": "2025-03-04", "until": "2025-03-04"})]
    {
        assert!(ask(&session, "search_history", wrong)?["error"].to_string().contains("since"));
    }
    Ok(())
}

fn an_operator_searches_an_app_or_the_store(site: Site) -> Result<()> {
    let store = site.open()?;
    for (n, app) in ["shop", "mail"].repeat(12).into_iter().enumerate() {
        let session = store.session_or_create((app, format!("user{n}"), "chat"))?;
        tell(&session, &[&format!("My order is ORD-{}.", n / 2)])?;
    }
    let users = |app| -> Result<Vec<String>> {
        let hits = store.search_all(app, &Search::new("ORD-1"))?;
        Ok(hits.into_iter().map(|hit| hit.user).collect())
    };
    assert_eq!(users(None)?, ["user3", "user2"]);
    assert_eq!((users(Some("shop"))?, users(Some("bank"))?), (vec!["user2".to_owned()], vec![]));
    assert_sound(&store);
    Ok(())
}

#[test]
fn the_newest_word_on_a_subject_is_on_the_first_page() -> Result<()> {
    let new =
        "They replaced the lock last night, as I hear, and so the gate code is 9876 from now on.";
    let olds: [fn(u32) -> String; 2] =
        [|_| "The gate code is 1234.".to_owned(), |n| format!("Gate code 1234, visitor {n}.")];
    for (old, is_elsewhere) in olds.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let store = recalling(&Store::open("memory:")?, true)?;
        let earlier = store.session_or_create(KEY)?;
        (0..200).try_for_each(|n| tell(&earlier, &[&old(n), "Nice day.", "It is.", "Yes."]))?;
        let later =
            store.session_or_create((KEY.0, KEY.1, if is_elsewhere { "later" } else { KEY.2 }))?;
        tell(&later, &[new, "Noted.", "Fine.", "Good.", "What is the gate code?"])?;
        let texts = hits(&earlier, json!({"query": "gate code"}), "text")?.to_string();
        assert!(texts.contains("9876") && texts.contains("1234"), "{texts}");
    }
    Ok(())
}

#[test]
fn copies_of_one_text_give_way_to_other_matches() -> Result<()> {
    let session = Store::open("memory:")?.session_or_create(KEY)?;
    tell(&session, &["Long ago and far away, somebody said something about a walrus."])?;
    tell(&session, &["Walrus!", "walrus", "x", "x"].repeat(50))?;
    assert_eq!(session.search(&Search::new("walrus").limit(2))?[1].seq, Seq(1));
    Ok(())
}

#[test]
fn a_hit_deep_in_a_long_text_is_one_read_away() -> Result<()> {
    let session = Store::open("memory:")?.session_or_create(KEY)?;
    let text =
        format!("{}the vault opens {}with 7731", "é\n\"x\" ".repeat(50_000), "so ".repeat(600));
    session.append(Event::json("tool", longlog::Json::encode(&json!({"page": text}))?))?;
    let offset = &hits(&session, json!({"query": "vault"}), "offset")?[0];
    let read =
        ask(&session, "read_history", json!({"first_seq": 1, "last_seq": 1, "offset": offset}))?;
    assert!(["the vault opens", "with 7731"].iter().all(|it| read.to_string().contains(it)));
    Ok(())
}

#[test]
fn a_summarizer_and_a_model_are_told_the_days() -> Result<()> {
    let session = Store::open("memory:")?.session_or_create(KEY)?;
    let said = [(0.0, "one"), (0.5, "two"), (2.0, "three")];
    session.append(Vec::from(
        said.map(|(days, it)| say(it).invocation(it).timestamp(TUESDAY + days * DAY)),
    ))?;
    let text = crate::fixtures::plan(&session, &retaining(0))?.text;
    assert!(
        text.contains("[2025-03-04]\nagent: one\nagent: two\n[2025-03-06]\nagent: three"),
        "{text}"
    );
    session.compact_with(&retaining(0), &listing)?;
    let prompt =
        format!("{:?}", session.turn("t").prepare(&longlog::Request::new("openai".parse()?))?);
    assert!(prompt.contains("[from 2025-03-04 to 2025-03-06]"), "{prompt}");
    Ok(())
}

#[test]
fn what_is_redacted_or_erased_goes_from_the_answers_that_quote_it_in_other_sessions() -> Result<()>
{
    let removals: [fn(&Store, &Session) -> Result<()>; 3] = [
        |_, source| source.redact(&Redaction::of([Seq(1)])).map(drop),
        |_, source| {
            let mut redaction = Redaction::default();
            redaction.containing = Some("swordfish".into());
            source.redact(&redaction).map(drop)
        },
        |store, source| store.erase_session(source.key().clone()).map(drop),
    ];
    for (remove, takes_the_reply) in removals.into_iter().zip([false, true, false]) {
        let store = recalling(&Store::open("memory:")?, true)?;
        let [source, other, session] = ["source", "other", "new"]
            .map(|id| store.session_or_create((KEY.0, KEY.1, id)).expect("it"));
        tell(&source, &["My password is swordfish."])?;
        tell(&other, &["My pet is a walrus."])?;
        for (id, query) in [("a", "password"), ("b", "pet")] {
            let answer = ask(&session, "search_history", json!({"query": query}))?;
            session.append(vec![
                Event::text("agent", "").call(longlog::Call::new(id, "search_history")),
                Event::json("tool", longlog::Json::encode(&answer)?).result(id),
            ])?;
        }
        session.append(say("It is swordfish."))?;
        remove(&store, &source)?;
        let log = crate::fixtures::events(&session, longlog::Read::all())?;
        assert_eq!(
            Vec::from_iter(log.iter().map(|it| it.redacted)),
            [false, true, false, false, takes_the_reply]
        );
        assert_sound(&store);
    }
    Ok(())
}
