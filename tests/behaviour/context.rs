//! The filter, which only trims a read, and the meter, which only observes.

use longlog::{Event, Read, Result, TokenUsage};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};
use crate::warnings;

on_every_backend![
    the_filter_keeps_the_last_invocations_and_counts_the_rest,
    the_filter_leaves_summaries_and_carried_calls,
    a_raw_read_is_exact_and_a_context_has_no_result_without_its_call,
    a_chain_of_calls_does_not_unravel_from_its_covered_end,
    the_meter_prefers_the_models_count_to_an_estimate,
    the_meter_warns_once_for_each_session,
];

fn the_filter_keeps_the_last_invocations_and_counts_the_rest(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    (1..=12).try_for_each(|number| session.append(turn(number)).map(drop))?;
    let context = session.context()?;
    assert_eq!((seqs(&context.events), context.left_out), (Vec::from_iter(9..=48), 8));
    assert_eq!(seqs(&session.context_keeping(1)?.events), [45, 46, 47, 48]);
    assert_eq!((shown(&session)?.len(), stored(&session)?.len()), (48, 48));
    Ok(())
}

fn a_chain_of_calls_does_not_unravel_from_its_covered_end(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(vec![say("1").call("a"), say("2").result("a").call("b")])?;
    compact(&session, 0)?;
    session.append(vec![say("3").result("b").call("c"), say("4").result("c")])?;
    let events = session.context()?.events;
    let answers: Vec<_> = events.iter().map(|event| event.results.len()).collect();
    assert_eq!((seqs(&events), answers), (vec![2, 3, 4], vec![0, 1, 1]));
    Ok(())
}

fn the_filter_leaves_summaries_and_carried_calls(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(say("ask").invocation("old").call("c"))?;
    compact(&session, 0)?;
    session.append(chatter(2..=3))?;
    session.append(chatter(4..=5))?;
    let context = session.context_keeping(1)?;
    assert_eq!(
        (context.summaries.len(), seqs(&context.events), context.left_out),
        (1, vec![1, 4, 5], 2)
    );
    Ok(())
}

fn a_raw_read_is_exact_and_a_context_has_no_result_without_its_call(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let calls = say("calls").call("a").call("b");
    let log = [say("question"), calls, say("a").result("a"), say("b").result("b"), say("reply")];
    session.append(Vec::from(log.map(|event| event.clone().invocation(event.id))))?;
    for count in 0..=4 {
        assert_eq!(seqs(&events(&session, Read::tail(count))?), Vec::from_iter(6 - count..=5));
    }
    let kept = (1..=4).map(|count| Ok(seqs(&session.context_keeping(count)?.events)));
    let expected = [&[5][..], &[2, 4, 5], &[2, 3, 4, 5], &[2, 3, 4, 5]];
    assert_eq!(kept.collect::<Result<Vec<_>>>()?, expected);
    Ok(())
}

fn the_meter_prefers_the_models_count_to_an_estimate(mut site: Site) -> Result<()> {
    site.options.meter.windows = [("vendor/large".into(), 2000), ("small".into(), 500)].into();
    site.options.meter.default_window = Some(1000);
    let (_store, session) = start(&site)?;
    let after = |event: Event| {
        session.append(event)?;
        session
            .context()
            .map(|it| (it.usage.tokens, it.usage.estimated, it.usage.window, it.usage.percent))
    };
    let counted = |model| Event::default().usage(TokenUsage::new(240, 10).model(model));
    assert_eq!(after(Event::new("", vec![0; 400]))?, (100, true, Some(1000), Some(10.0)));
    assert_eq!(after(counted("large"))?, (250, false, Some(2000), Some(12.5)));
    assert_eq!(after(counted("proxy/vendor/small"))?, (250, false, Some(500), Some(50.0)));
    assert_eq!(after(counted("unlisted"))?, (250, false, Some(1000), Some(25.0)));
    Ok(())
}

fn the_meter_warns_once_for_each_session(mut site: Site) -> Result<()> {
    site.options.meter.default_window = Some(100);
    site.options.meter.warn_percent = Some(80.0);
    let store = site.open()?;
    let warnings_at = |id: &str, tokens| {
        let session = store.session_or_create(("shop", "ann", id))?;
        session.append(Event::default().usage(TokenUsage::new(tokens, 0)))?;
        warnings::during(|| {
            session.context().map(|context| assert_eq!(context.usage.tokens, tokens))
        })
    };
    assert_eq!(warnings_at("first", 79)?, [""; 0]);
    let warned = warnings_at("first", 80)?;
    assert!(matches!(&warned[..], [only] if only.contains("shop/ann/first")), "{warned:?}");
    assert_eq!(warnings_at("first", 500)?, [""; 0]);
    assert_eq!(warnings_at("second", 500)?.len(), 1);
    Ok(())
}
