//! When a compaction is due, what it covers, and when its commit holds.

use longlog::{
    Append, CompactionPolicy, Error, Event, Plan, Result, Seq, Session, Ticket, TokenUsage, limits,
};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    the_defaults_compact_every_eighth_turn,
    a_summary_covers_positions_whatever_their_timestamps,
    the_cut_keeps_a_call_with_its_result,
    appends_go_on_while_a_summary_is_written,
    a_plan_is_stale_after_a_rival_summary_a_rewind_or_a_deletion,
    committing_a_plan_again_changes_nothing,
    a_failed_or_empty_summary_changes_nothing,
    the_summary_past_the_limit_absorbs_the_others,
    a_backlog_drains_in_bounded_windows,
    a_window_ends_at_a_mebibyte_and_holds_at_least_one_event,
    a_drain_that_was_cut_short_stays_due,
    the_token_threshold_compacts_one_long_invocation,
    a_senseless_policy_is_refused,
];

/// Each live summary's range and overlap.
fn summaries(session: &Session) -> Result<Vec<(u64, u64, Vec<u64>)>> {
    let summaries = session.context()?.summaries.into_iter();
    Ok(summaries.map(|each| (each.first_seq.0, each.last_seq.0, seqs(&each.overlap))).collect())
}

fn the_defaults_compact_every_eighth_turn(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let expected = [(1, 12, vec![]), (13, 44, vec![11, 12]), (45, 76, vec![43, 44])];
    for number in 1..=24 {
        session.append(turn(number))?;
        let before = session.state()?;
        session.compact(&listing)?;
        assert_eq!(summaries(&session)?, expected[..number as usize / 8], "after turn {number}");
        assert_eq!(session.state()?, before);
        if number % 8 == 0 {
            let end = 4 * number;
            assert_eq!(seqs(&session.context()?.events), Vec::from_iter(end - 19..=end));
            assert_eq!(stored(&session)?, Vec::from_iter(end - 21..=end), "the next overlap stays");
        }
    }
    let newest = session.context()?.summaries.remove(2);
    assert_eq!(newest.text, format!("{:?}", Vec::from_iter(45..=76)));
    assert_eq!(newest.state, state(r#"{"order":19}"#));
    assert_eq!(newest.overlap[1].content(), Some("It is on its way.".into()));
    Ok(())
}

fn a_summary_covers_positions_whatever_their_timestamps(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let times = [1, 2, 3, 99, 5, 5, 7, 0, 9, 10];
    session.append(Append::from_iter(
        times.map(|time| Event::text("user", "hi").timestamp(time.into())),
    ))?;
    compact(&session, 5)?;
    assert_eq!(session.context()?.summaries[0].text, "[1, 2, 3, 4, 5]");
    assert_eq!(shown(&session)?, [6, 7, 8, 9, 10]);
    Ok(())
}

fn the_cut_keeps_a_call_with_its_result(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let calls = say("calls").call("a").call("b");
    session.append(vec![
        say("question"),
        calls,
        say("a").result("a"),
        say("b").result("b"),
        say("reply"),
    ])?;
    let end = |retained| Ok(plan(&session, &retaining(retained))?.last_seq.0);
    assert_eq!((0..=4).map(end).collect::<Result<Vec<_>>>()?, [5, 4, 1, 1, 1]);
    assert_eq!(session.plan_compaction(&retaining(5))?, None);
    Ok(())
}

fn appends_go_on_while_a_summary_is_written(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(chatter(1..=20))?;
    let interrupted = |plan: &Plan| {
        session.append(chatter(21..=21))?;
        listing(plan)
    };
    session.compact_with(&retaining(0), &interrupted)?;
    assert_eq!((summaries(&session)?, shown(&session)?), (vec![(1, 20, vec![])], vec![21]));

    let mut by_interval = retaining(0);
    (by_interval.token_threshold, by_interval.compaction_interval) = (None, 1);
    assert_eq!(plan(&session, &by_interval)?.last_seq, Seq(21), "its invocation counts next time");
    Ok(())
}

fn a_plan_is_stale_after_a_rival_summary_a_rewind_or_a_deletion(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(chatter(1..=20))?;
    let outrun = plan(&session, &retaining(10))?;
    compact(&session, 15)?;
    assert_eq!(session.commit_compaction(&outrun.ticket, "late"), Err(Error::StalePlan));

    let undone = plan(&session, &retaining(10))?;
    session.rewind(Seq(8))?;
    session.append(chatter(21..=40))?;
    assert_eq!(session.commit_compaction(&undone.ticket, "late"), Err(Error::StalePlan));

    let by_name = store.attach(KEY, None);
    by_name.delete()?;
    store.session_or_create(KEY)?.append(chatter(1..=20))?;
    assert_eq!(by_name.commit_compaction(&outrun.ticket, "late"), Err(Error::StalePlan));
    assert_eq!(summaries(&by_name)?, []);
    Ok(())
}

fn committing_a_plan_again_changes_nothing(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(chatter(1..=4))?;
    let bytes = plan(&session, &retaining(1))?.ticket.to_bytes();

    let (session, ticket) = (site.reopen(store)?.session(KEY)?, Ticket::from_bytes(&bytes)?);
    assert_eq!(session.commit_compaction(&ticket, "text")?.pruned_events, 3);
    assert_eq!(session.commit_compaction(&ticket, "text")?.pruned_events, 0);
    assert_eq!(session.commit_compaction(&ticket, "other text"), Err(Error::StalePlan));
    assert_eq!(summaries(&session)?, [(1, 3, vec![])]);
    assert_refused!(Ticket::from_bytes(b"nonsense"), Error::Invalid { .. });
    Ok(())
}

fn a_failed_or_empty_summary_changes_nothing(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(chatter(1..=4))?;
    let before = session.working_set()?;
    let failed = session.compact_with(&retaining(0), &|_: &Plan| Err("quota".into()));
    assert_eq!(failed, Err(Error::Summarizer { reason: "quota".into() }));
    let empty = session.compact_with(&retaining(0), &|_: &Plan| Ok(" \n".into()));
    assert_refused!(empty, Error::Summarizer { .. });
    assert_eq!(session.working_set()?, before);
    Ok(())
}

fn the_summary_past_the_limit_absorbs_the_others(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let mut policy = retaining(0);
    (policy.max_summaries, policy.overlap_size) = (2, 1);
    for first in [1, 3] {
        session.append(chatter(first..=first + 1))?;
        session.compact_with(&policy, &listing)?;
    }
    session.append(chatter(5..=6))?;
    let plan = plan(&session, &policy)?;
    assert_eq!(Vec::from_iter(plan.absorbs.iter().map(|each| &*each.text)), ["[1, 2]", "[3, 4]"]);
    assert_eq!(session.commit_compaction(&plan.ticket, "all")?.absorbed_summaries, 2);
    assert_eq!((summaries(&session)?, records(&store, "summaries")?), (vec![(1, 6, vec![4])], 1));
    Ok(())
}

fn a_backlog_drains_in_bounded_windows(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(chatter(1..=255))?;
    session.append(vec![say("call").call("c"), say("result").result("c")])?;
    session.append(chatter(258..=620))?;
    assert_eq!(compact(&session, 20)?, [(1, 255), (256, 511), (512, 600)]);
    Ok(())
}

fn a_window_ends_at_a_mebibyte_and_holds_at_least_one_event(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let half = limits::WINDOW_MAX_BYTES / 2;
    let sizes = [half, half, 1, 3 * half, half];
    session.append(Append::from_iter(sizes.map(|size| Event::new("", vec![0; size]))))?;
    assert_eq!(compact(&session, 0)?, [(1, 2), (3, 3), (4, 4), (5, 5)]);
    Ok(())
}

fn a_drain_that_was_cut_short_stays_due(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    for first in (1..400).step_by(50) {
        session.append(chatter(first..=first + 49))?;
    }
    let only_the_first =
        |plan: &Plan| if plan.has_more() { listing(plan) } else { Err("quota".into()) };
    assert_refused!(session.compact(&only_the_first), Error::Summarizer { .. });
    assert_eq!(session.info()?.covered_seq, Seq(256));
    session.compact(&listing)?;
    assert_eq!(session.info()?.covered_seq, Seq(380));
    Ok(())
}

fn the_token_threshold_compacts_one_long_invocation(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let mut policy = retaining(1);
    policy.token_threshold = Some(1000);
    let is_due = || session.plan_compaction(&policy).map(|plan| plan.is_some());
    let counted = |tokens| Event::default().invocation("long").usage(TokenUsage::new(tokens, 9));

    session.append(vec![counted(10), counted(990)])?;
    assert!(!is_due()?);
    session.append(counted(991))?;
    assert_eq!(session.compact_with(&policy, &listing)?.len(), 1);

    session.append(say("short"))?;
    assert!(!is_due()?, "a count from before the summary describes a prompt that is gone");
    session.append(Event::new("", vec![0; 4000]))?;
    assert!(is_due()?, "without a count, the estimate decides");
    Ok(())
}

fn a_senseless_policy_is_refused(mut site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(chatter(1..=2))?;
    let mut extreme = retaining(usize::MAX);
    extreme.overlap_size = usize::MAX;
    assert_eq!(session.plan_compaction(&extreme)?, None);

    let mut never = CompactionPolicy::default();
    never.max_summaries = 0;
    assert_refused!(session.plan_compaction(&never), Error::Invalid { .. });
    site.options.compaction.compaction_interval = 0;
    assert_refused!(site.open(), Error::Invalid { .. });
    Ok(())
}
