//! The context as it stood at an earlier position.

use longlog::{Append, Call, Context, Error, Event, Result, Seq, Session, Step};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    the_past_is_what_the_context_was_then,
    it_says_where_it_cannot_know,
    a_waiting_filter_counts_from_a_rewind_that_removed_summaries,
    a_call_is_awaited_until_it_was_given_up,
];

/// All but the session's counters, which are those of today.
fn shown(context: Context) -> String {
    format!(
        "{:?}",
        (context.summaries, context.events, context.bridge, context.prompt, context.usage)
    )
}

fn the_past_is_what_the_context_was_then(site: Site) -> Result<()> {
    let (_store, session) = start_keeping(&site)?;
    let (mut policy, mut recorded) = (retaining(3), Vec::new());
    (policy.token_threshold, policy.compaction_interval, policy.max_summaries) = (None, 2, 2);
    let mut append = |session: &Session, append: Append| -> Result<()> {
        recorded.push((session.append(append)?.last_seq, shown(session.context()?)));
        Ok(())
    };
    for number in 1..=30 {
        append(&session, turn(number))?;
        if number % 7 == 0 {
            append(&session, say(&format!("rule {number}")).standing("rule").into())?;
        }
        if number == 21 {
            session.rewind(session.info()?.last_seq)?;
        }
        // A pause in compaction, during which the filter hides turns.
        if !(8..20).contains(&number) {
            session.compact_with(&policy, &listing)?;
        }
    }
    for (seq, then) in recorded {
        assert_eq!(shown(session.context_at(seq)?), then, "at {seq}");
    }
    Ok(())
}

fn it_says_where_it_cannot_know(site: Site) -> Result<()> {
    let (store, kept) = start_keeping(&site)?;
    let lean = store.session_or_create(("shop", "ann", "lean"))?;
    for session in [&kept, &lean] {
        session.append(chatter(1..=6))?;
        compact(session, 2)?;
        session.append(chatter(7..=8))?;
        assert_eq!(seqs(&session.context_at(Seq(7))?.events), [5, 6, 7]);
        assert_refused!(session.context_at(Seq(9)), Error::Invalid { .. });
    }
    assert_eq!(lean.context_at(Seq(6)).err(), pruned(6, 7));

    kept.rewind(Seq(3))?;
    assert_eq!(seqs(&kept.context_at(Seq(6))?.events), [1, 2, 3, 4, 5, 6]);
    assert_refused!(kept.context_at(Seq(7)), Error::Invalid { .. });
    assert_eq!(seqs(&kept.context_at(Seq(9))?.events), [1, 2]);
    Ok(())
}

fn a_call_is_awaited_until_it_was_given_up(site: Site) -> Result<()> {
    let (_store, session) = start_keeping(&site)?;
    let asks = Event::text("agent", "May I?").call(Call::new("c", "approve").long_running());
    let paused = Step::Paused { reason: "approval".into() };
    session.append(Append::under(&session.begin("run")?).event(asks).step(paused))?;
    let then = shown(session.context()?);
    session.abandon("run")?;
    assert_ne!(shown(session.context()?), then);
    assert_eq!(shown(session.context_at(Seq(1))?), then);
    Ok(())
}

fn a_waiting_filter_counts_from_a_rewind_that_removed_summaries(mut site: Site) -> Result<()> {
    (site.options.context_filter_waits, site.options.context_filter_keep) = (true, 2);
    (site.options.compaction.compaction_interval, site.options.compaction.event_retention_size) =
        (2, 2);
    let (_store, session) = start_keeping(&site)?;
    (1..=5).try_for_each(|number| session.append(turn(number)).map(drop))?;
    session.compact(&listing)?;
    session.rewind(Seq(17))?;
    for number in 6..=9 {
        let (seq, then) = (session.append(turn(number))?.last_seq, shown(session.context()?));
        assert_eq!(shown(session.context_at(seq)?), then);
    }
    Ok(())
}
