//! The prompt: nothing leaves it without a trace, and a provider accepts it.

use longlog::{
    Append, Call, Edit, Event, PromptItem, Result, Seq, Session, Step, Store, TokenUsage, limits,
};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    the_bridge_quotes_what_the_filter_hides,
    a_result_follows_its_call_and_a_missing_one_has_a_stand_in,
    a_running_invocations_request_outlasts_its_compactions,
    a_request_may_follow_a_change_of_state_and_take_several_events,
    the_newest_event_under_a_standing_key_stays,
    history_that_is_switched_on_is_kept_from_there,
];

fn outline(session: &Session) -> Result<Vec<String>> {
    let items = session.prompt()?.items.into_iter().map(|item| match item {
        PromptItem::Event { event } => event.event.id,
        PromptItem::NoResult { call, text } if text.contains("still awaited") => {
            format!("{call} awaited")
        }
        PromptItem::NoResult { call, text } if text.contains("unknown") => {
            format!("{call} unknown")
        }
        PromptItem::Summary { .. } => "summary".to_owned(),
        PromptItem::Bridge { .. } => "bridge".to_owned(),
        other => format!("{other:?}"),
    });
    Ok(items.collect())
}

fn ask(id: &str) -> Event {
    say(id).author("user")
}

fn in_memory() -> Result<Session> {
    Store::open("memory:")?.session_or_create(KEY)
}

fn the_bridge_quotes_what_the_filter_hides(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    (1..=11).try_for_each(|number| session.append(turn(number)).map(drop))?;
    let context = session.context()?;
    let expected = "Excerpts of earlier turns, which no summary covers yet:\n\
        user: Where is order 1?\n\
        agent: [calls lookup] Looking it up.\n\
        tool: In transit.\n\
        agent: It is on its way.\n\
        (0 more events did not fit.)";
    assert_eq!((context.bridge.as_deref(), context.left_out), (Some(expected), 4));
    assert_eq!(context.prompt, session.prompt()?.items);
    assert_eq!(context.prompt[0], PromptItem::Bridge { text: expected.to_owned() });
    Ok(())
}

#[test]
fn a_full_bridge_keeps_the_users_words_and_counts_the_rest() -> Result<()> {
    let session = in_memory()?;
    for number in 0..60 {
        let turn = [
            Event::text("user", &format!("Code {number}.")),
            Event::text("agent", &"Hm. ".repeat(500)),
        ];
        session.append(Vec::from_iter(
            [0, 1, 1, 1].map(|at| turn[at].clone().invocation(number.to_string())),
        ))?;
    }
    let bridge = session.context()?.bridge.unwrap_or_default();
    assert!((0..50).all(|number| bridge.contains(&format!("Code {number}."))), "{bridge}");
    assert!((7000..=8000).contains(&bridge.len()), "{}", bridge.len());
    let quoted = bridge.lines().count() - 2;
    assert!(bridge.ends_with(&format!("({} more events did not fit.)", 200 - quoted)), "{bridge}");
    Ok(())
}

#[test]
fn a_waiting_filter_moves_the_prompts_start_only_in_steps() -> Result<()> {
    let session =
        Store::open_with("memory:", longlog::Options::remember())?.session_or_create(KEY)?;
    let (mut before, mut moves, mut longest) = (Vec::new(), Vec::new(), 0);
    for number in 1..=45 {
        session.append(turn(number))?;
        let items = session.prompt()?.items;
        moves.extend((!items.starts_with(&before)).then_some(number));
        (longest, before) = (longest.max(items.len()), items);
    }
    assert_eq!((moves, longest), (vec![20, 30, 40], 1 + 19 * 4));
    Ok(())
}

fn a_result_follows_its_call_and_a_missing_one_has_a_stand_in(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let calls =
        say("calls").call("paid").call("lost").call(Call::new("asked", "approve").long_running());
    let lease = session.begin("i")?;
    session.append(
        Append::under(&lease).event(calls).event(ask("nudge")).event(say("receipt").result("paid")),
    )?;
    assert_eq!(
        outline(&session)?,
        ["bridge", "calls", "receipt", "lost unknown", "asked awaited", "nudge"]
    );

    session.append(Append::under(&lease).step(Step::Failed { reason: String::new() }))?;
    assert_eq!(outline(&session)?[4], "asked unknown");
    Ok(())
}

fn a_running_invocations_request_outlasts_its_compactions(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(ask("request").invocation("long"))?;
    for number in 1..=3 {
        session.append(vec![
            say(&format!("a{number}")).invocation("long"),
            say(&format!("b{number}")).invocation("long"),
        ])?;
        compact(&session, 1)?;
    }
    assert_eq!(stored(&session)?, [7]);
    assert_eq!(outline(&session)?, ["summary", "summary", "summary", "request", "b3"]);
    session.append(ask("next").invocation("next"))?;
    assert_eq!(outline(&session)?[3..], ["b3", "next"]);
    Ok(())
}

fn a_request_may_follow_a_change_of_state_and_take_several_events(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let events =
        [Event::default().set("a", 1), ask("file"), ask("request"), say("a"), ask("aside")];
    session.append(events.into_iter().map(|it| it.invocation("long")).collect::<Append>())?;
    for id in ["b", "c"] {
        session.append(say(id).invocation("long"))?;
        compact(&session, 1)?;
    }
    assert_eq!(outline(&session)?, ["summary", "summary", "file", "request", "c"]);
    Ok(())
}

fn the_newest_event_under_a_standing_key_stays(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(vec![
        ask("old").standing("rules"),
        say("load").call("c"),
        say("skill").result("c").standing("skill"),
        ask("chat"),
        ask("tail"),
    ])?;
    compact(&session, 1)?;
    assert_eq!(outline(&session)?, ["summary", "old", "load", "skill", "tail"]);
    session.append(ask("new").standing("rules"))?;
    assert_eq!(outline(&session)?, ["summary", "load", "skill", "tail", "new"]);
    session.rewind(Seq(6))?;
    assert_eq!(outline(&session.fork("copy", None)?)?, ["summary", "old", "load", "skill", "tail"]);
    assert_eq!(store.verify(|_| {})?.problems, []);
    Ok(())
}

#[test]
fn past_their_bounds_the_oldest_standing_events_give_way() -> Result<()> {
    let session = in_memory()?;
    session.append(Append::from_iter(
        (0..40).map(|n| ask(&format!("e{n}")).standing(n.to_string())),
    ))?;
    compact(&session, 0)?;
    assert_eq!(outline(&session)?[1..], Vec::from_iter((8..40).map(|n| format!("e{n}"))));

    session.append(
        Event::new("text/plain", vec![b'x'; limits::STANDING_MAX_BYTES]).id("all").standing("all"),
    )?;
    compact(&session, 0)?;
    assert_eq!(outline(&session)?, ["summary", "summary", "all"]);
    Ok(())
}

fn history_that_is_switched_on_is_kept_from_there(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(chatter(1..=6))?;
    compact(&session, 2)?;
    let mut edit = Edit::default();
    edit.keep_history = true;
    assert_eq!(session.edit(&edit)?.kept_from, Some(Seq(5)));
    session.append(chatter(7..=9))?;
    compact(&session, 1)?;
    assert_eq!(stored(&session)?, [5, 6, 7, 8, 9]);
    assert_eq!(session.rewind(Seq(4)).err(), pruned(4, 5));
    session.rewind(Seq(6))?;
    assert_eq!((shown(&session)?, store.verify(|_| {})?.problems), (vec![5], vec![]));
    Ok(())
}

#[test]
fn an_image_counts_by_its_area() -> Result<()> {
    let session = in_memory()?;
    let mut png = b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR\0\0\x02\0\0\0\x02\0".to_vec();
    png.resize(800_000, 0);
    session.append(Event::new("image/png", png))?;
    assert_eq!(session.prompt()?.usage.tokens, 512 * 512 / 750);
    Ok(())
}

#[test]
fn a_count_from_before_a_compaction_is_not_reported() -> Result<()> {
    let session = in_memory()?;
    session.append(vec![ask("long"), say("counted").usage(TokenUsage::new(9000, 1))])?;
    assert_eq!(session.prompt()?.usage.tokens, 9001);
    compact(&session, 1)?;
    let usage = session.prompt()?.usage;
    assert_eq!((usage.tokens, usage.estimated), (4, true));
    Ok(())
}

#[test]
fn an_old_call_leaves_the_prompt_and_comes_back_with_its_answer() -> Result<()> {
    let session = in_memory()?;
    session
        .append(Append::from_iter((0..20).map(|n| say(&format!("e{n}")).call(format!("c{n}")))))?;
    compact(&session, 0)?;
    assert_eq!(outline(&session)?[1..3], ["e4", "c4 unknown"]);
    session.append(say("late").result("c1"))?;
    assert_eq!(outline(&session)?[1..4], ["e1", "late", "e4"]);
    Ok(())
}

#[test]
fn absorbed_summaries_give_up_their_snapshots_and_a_rewind_restores_them() -> Result<()> {
    let store = Store::open_with("memory:", longlog::Options::remember())?;
    let session = store.session_or_create(KEY)?;
    for number in 1..=300 {
        session.append(say(&format!("e{number}")).set(format!("key {number:0200}"), number))?;
        compact(&session, 0)?;
    }
    // One snapshot for each summary would take 9 MB.
    assert!(store.stats(0)?.records.iter().map(|each| each.bytes).sum::<u64>() < 1_000_000);
    session.rewind(Seq(201))?;
    let summaries = session.context()?.summaries;
    assert!(summaries.iter().all(|each| each.state.len() as u64 == each.last_seq.0));
    assert_eq!((session.info()?.covered_seq, store.verify(|_| {})?.problems), (Seq(200), vec![]));
    Ok(())
}
